//! A GPU's gradients as one buffer, which is summed between GPUs in buckets.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result};
use candle_core::{DType, Tensor};

use super::{Gpu, PACK};
use crate::{Parameter, ParameterKind, gradients::slot_sizes};

/// The most values at which a bucket is closed: 25 MiB, as in PyTorch's DistributedDataParallel.
const BUCKET_VALUES: usize = (25 << 20) / size_of::<f32>();
/// A small model's buckets are smaller, so that it has about this many.
const FEWEST_BUCKETS: usize = 4;

/// A team of GPUs that sum together. Every member makes the same calls, on tensors of the same sizes.
pub trait AllReduce: Send + Sync {
    /// Starts to replace f32 `values` by their sum over the team, after the work that has been queued and
    /// beside the work that follows. That work must leave them alone until [`finish`](Self::finish).
    fn start(&self, values: &Tensor) -> Result<()>;

    /// Makes all later work wait for the sums that were started. The host does not wait.
    fn finish(&self) -> Result<()>;
}

/// Neighbouring slots that are summed in one call.
struct Bucket {
    slots: Vec<usize>,
    values: Range<usize>,
}

/// Every slot of [`Gradients`](crate::Gradients), each padded with zeros to whole packs. The totals and the
/// statistics come first. The learnt parameters follow in the order in which they were made, so a backward
/// pass completes them roughly from the end.
pub(crate) struct FlatGradients {
    gpu: &'static Gpu,
    buffer: Tensor,
    /// Where each slot lies.
    slots: Vec<Range<usize>>,
    first_learnt: usize,
    /// Those whose sums have not been started. They start from the last, which is the same order on every GPU.
    buckets: Vec<Bucket>,
    team: Option<Arc<dyn AllReduce>>,
}

/// Where each slot lies in the buffer.
pub(super) struct Layout {
    pub slots: Vec<Range<usize>>,
    /// The slots, from the front of the buffer to its end.
    order: Vec<usize>,
    first_learnt: usize,
    pub length: usize,
}

impl Layout {
    pub fn new(parameters: &[Parameter]) -> Self {
        let counts = slot_sizes(parameters);
        let is_learnt = |slot: usize| {
            parameters.get(slot).is_some_and(|parameter| parameter.kind() != ParameterKind::Statistic)
        };
        let mut order: Vec<_> = (0..counts.len()).collect();
        order.sort_by_key(|&slot| is_learnt(slot));
        let mut slots = vec![0..0; counts.len()];
        let mut first_learnt = 0;
        let mut length = 0;
        for &slot in &order {
            slots[slot] = length..length + counts[slot];
            length += counts[slot].next_multiple_of(PACK);
            if !is_learnt(slot) {
                first_learnt = length;
            }
        }
        Self { slots, order, first_learnt, length }
    }

    /// From the front of the buffer to its end.
    fn buckets(&self) -> Vec<Bucket> {
        let size = BUCKET_VALUES.min(self.length / FEWEST_BUCKETS);
        let mut buckets = Vec::new();
        let mut slots = Vec::new();
        let mut end = self.length;
        for &slot in self.order.iter().rev() {
            slots.push(slot);
            let start = self.slots[slot].start;
            if end - start >= size || start == 0 {
                buckets.push(Bucket { slots: std::mem::take(&mut slots), values: start..end });
                end = start;
            }
        }
        buckets.reverse();
        buckets
    }
}

impl FlatGradients {
    pub fn zeros(gpu: &'static Gpu, parameters: &[Parameter]) -> Result<Self> {
        let layout = Layout::new(parameters);
        Ok(Self {
            gpu,
            buffer: gpu.zeros(&[layout.length], DType::F32)?,
            buckets: layout.buckets(),
            slots: layout.slots,
            first_learnt: layout.first_learnt,
            team: None,
        })
    }

    pub fn whole(&self) -> &Tensor {
        &self.buffer
    }

    /// A view of one slot.
    pub fn slot(&self, slot: usize) -> Result<Tensor> {
        self.view(self.slots.get(slot).context("the gradients are of another network")?)
    }

    /// The values of the first so many slots, back to back, in one transfer.
    pub fn download(&self, slots: usize) -> Result<Vec<f32>> {
        let padded = self.gpu.download(&self.buffer)?;
        let mut values = Vec::with_capacity(padded.len());
        for slot in &self.slots[..slots] {
            values.extend_from_slice(&padded[slot.clone()]);
        }
        Ok(values)
    }

    /// Undoes [`download`](Self::download). The other slots become zeros.
    pub fn upload(&self, slots: usize, mut values: &[f32]) -> Result<()> {
        let mut padded = vec![0.0; self.buffer.elem_count()];
        for slot in &self.slots[..slots] {
            let own = values.split_off(..slot.len()).context("the gradients are of another network")?;
            padded[slot.clone()].copy_from_slice(own);
        }
        self.gpu.copy(&self.gpu.upload(bytemuck::cast_slice(&padded))?, &self.buffer)
    }

    /// A view of all the learnt parameters' slots.
    pub fn learnt(&self) -> Result<Tensor> {
        self.view(&(self.first_learnt..self.buffer.elem_count()))
    }

    fn view(&self, values: &Range<usize>) -> Result<Tensor> {
        Ok(self.buffer.narrow(0, values.start, values.len())?)
    }

    pub fn overlap_with(&mut self, team: Arc<dyn AllReduce>) {
        self.team = Some(team);
    }

    /// If there is a team, starts the sums of the next buckets to whose slots nothing more will be added.
    pub fn start_complete_buckets(&mut self, is_complete: impl Fn(usize) -> bool) -> Result<()> {
        let Some(team) = &self.team else { return Ok(()) };
        while let Some(bucket) =
            self.buckets.pop_if(|bucket| bucket.slots.iter().all(|&slot| is_complete(slot)))
        {
            team.start(&self.view(&bucket.values)?)?;
        }
        Ok(())
    }
}

/// After an error in a backward pass, the team may still be writing to the buffer.
impl Drop for FlatGradients {
    fn drop(&mut self) {
        if let Some(team) = &self.team
            && let Err(error) = team.finish()
        {
            tracing::debug!("cannot wait for the sums between GPUs: {error:#}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use chessprint_store::Seed;

    use super::*;
    use crate::{
        Activation, Gradients, InputRows, Parameters, Recording, layers::Linear, testing::EMULATED_F32,
    };

    /// A team of one, which keeps each bucket as it was when its sum was started.
    #[derive(Default)]
    struct Witness(Mutex<Vec<Vec<f32>>>);

    impl AllReduce for Witness {
        fn start(&self, values: &Tensor) -> Result<()> {
            self.0.lock().unwrap().push(EMULATED_F32.read(values)?);
            Ok(())
        }

        fn finish(&self) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn each_bucket_starts_during_the_backward_pass_and_only_when_it_is_complete() {
        let backend = *EMULATED_F32;
        let mut parameters = Parameters::new(Seed(0), backend);
        let layers: Vec<_> = (0..8)
            .map(|index| Linear::new(&mut parameters, &index.to_string(), 5, 5, Activation::Tanh).unwrap())
            .collect();
        let recording = Recording::new(backend);
        let mut x = recording.tape().input(&InputRows::new(vec![0.5; 5], 5, backend).unwrap()).unwrap();
        // The last layer is also used early, so the first bucket is not complete after its last use.
        for index in [0, 1, 2, 3, 7, 4, 5, 6, 7] {
            x = layers[index].forward(&x).unwrap();
        }

        let team = Arc::new(Witness::default());
        let mut gradients = Gradients::zeros(&parameters).unwrap();
        gradients.all_reduce_during_backward(team.clone());
        recording.backward(&x, &backend.tensor(vec![1.0; 5], &[1, 5]).unwrap(), &mut gradients).unwrap();
        let mut buckets = team.0.lock().unwrap().clone();
        assert_eq!(buckets.len(), 4);

        buckets.reverse();
        assert_eq!(buckets.concat(), backend.read(gradients.flat().unwrap().whole()).unwrap());
        gradients.all_reduce(team.clone()).unwrap();
        assert_eq!(team.0.lock().unwrap().len(), 4);
    }
}
