//! The sums that a step adds up over its shards: each parameter's gradient, and a few totals.

use std::{borrow::Cow, sync::Arc};

use anyhow::{Result, bail, ensure};
use candle_core::Tensor;

use crate::{
    Backend, Parameter, Parameters,
    gpu::flat_gradients::{AllReduce, FlatGradients},
    simd,
};

/// Values in the totals: as many as [`CrossEntropy`](crate::CrossEntropy) gives.
const TOTALS: usize = 4;

/// A slot for each parameter's gradient, in their order, and last one for the totals of a loss. The totals
/// travel with the gradients, and so are added in the same fixed order.
pub struct Gradients {
    backend: Backend,
    /// Values in each slot.
    counts: Vec<usize>,
    has_totals: bool,
    storage: Storage,
}

enum Storage {
    /// A slot to which nothing has been added is empty.
    Host(Vec<Vec<f32>>),
    Gpu(FlatGradients),
}

/// Values in each parameter's slot, and last in that of the totals.
pub(crate) fn slot_sizes(parameters: &[Parameter]) -> Vec<usize> {
    parameters.iter().map(|parameter| parameter.tensor().elem_count()).chain([TOTALS]).collect()
}

impl Gradients {
    /// With nothing added yet.
    pub fn zeros(parameters: &Parameters) -> Result<Self> {
        Self::of_slots(parameters.all(), parameters.backend())
    }

    /// For the totals alone.
    pub fn of_totals(backend: Backend) -> Result<Self> {
        Self::of_slots(&[], backend)
    }

    fn of_slots(parameters: &[Parameter], backend: Backend) -> Result<Self> {
        let counts = slot_sizes(parameters);
        let storage = match backend.gpu() {
            Some(gpu) => Storage::Gpu(FlatGradients::zeros(gpu, parameters)?),
            None => Storage::Host(vec![Vec::new(); counts.len()]),
        };
        Ok(Self { backend, counts, has_totals: false, storage })
    }

    fn totals_slot(&self) -> usize {
        self.counts.len() - 1
    }

    /// Adds an f32 tensor to a parameter's gradient.
    pub fn add(&mut self, parameter: &Parameter, gradient: &Tensor) -> Result<()> {
        self.add_to_slot(parameter.index(), gradient)
    }

    /// Adds four f32 values to the totals.
    pub fn add_totals(&mut self, totals: &Tensor) -> Result<()> {
        self.has_totals = true;
        self.add_to_slot(self.totals_slot(), totals)
    }

    fn add_to_slot(&mut self, slot: usize, term: &Tensor) -> Result<()> {
        match self.backend.gpu() {
            Some(gpu) => gpu.accumulate(term, &self.on_gpu(slot)?),
            None => self.add_values(slot, self.backend.read(term)?),
        }
    }

    /// On the CPU, adds to a slot.
    pub(crate) fn add_values(&mut self, slot: usize, term: Vec<f32>) -> Result<()> {
        let Storage::Host(slots) = &mut self.storage else { bail!("these gradients are on a GPU") };
        ensure!(self.counts.get(slot) == Some(&term.len()), "the gradients are of another network");
        if slots[slot].is_empty() {
            slots[slot] = term;
        } else {
            simd::add(&mut slots[slot], &term);
        }
        Ok(())
    }

    /// On the CPU, the sum with the gradients of other shards. A GPU adds each pass in place.
    pub fn plus(mut self, other: Self) -> Result<Self> {
        let Storage::Host(slots) = other.storage else { bail!("these gradients are on a GPU") };
        self.has_totals |= other.has_totals;
        for (slot, term) in slots.into_iter().enumerate() {
            if !term.is_empty() {
                self.add_values(slot, term)?;
            }
        }
        Ok(self)
    }

    /// A parameter's gradient, on the host.
    pub fn of(&self, parameter: &Parameter) -> Result<Vec<f32>> {
        Ok(self.values(parameter.index())?.into())
    }

    /// The totals, on the host.
    pub fn totals(&self) -> Result<[f32; TOTALS]> {
        Ok(self.values(self.totals_slot())?.as_ref().try_into()?)
    }

    pub(crate) fn values(&self, slot: usize) -> Result<Cow<'_, [f32]>> {
        Ok(match &self.storage {
            Storage::Host(slots) if slots[slot].is_empty() => vec![0.0; self.counts[slot]].into(),
            Storage::Host(slots) => Cow::Borrowed(&slots[slot]),
            Storage::Gpu(flat) => self.backend.read(&flat.slot(slot)?)?.into(),
        })
    }

    /// A parameter's gradient, on the device and in its shape.
    pub(crate) fn tensor(&self, parameter: &Parameter) -> Result<Tensor> {
        let shape = parameter.tensor().dims();
        match &self.storage {
            Storage::Host(_) => self.backend.tensor(self.of(parameter)?, shape),
            Storage::Gpu(flat) => Ok(flat.slot(parameter.index())?.reshape(shape)?),
        }
    }

    pub(crate) fn flat(&self) -> Result<&FlatGradients> {
        match &self.storage {
            Storage::Host(_) => bail!("these gradients are on the CPU"),
            Storage::Gpu(flat) => Ok(flat),
        }
    }

    /// On a GPU, a view of a slot.
    pub(crate) fn on_gpu(&self, slot: usize) -> Result<Tensor> {
        self.flat()?.slot(slot)
    }

    /// The slots that are in use.
    fn slots_in_use(&self) -> usize {
        self.totals_slot() + usize::from(self.has_totals)
    }

    /// All the values back to back: the gradients, and then the totals if any were added.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        if let Storage::Gpu(flat) = &self.storage {
            return flat.download(self.slots_in_use());
        }
        let mut values = Vec::with_capacity(self.counts.iter().sum());
        for slot in 0..self.slots_in_use() {
            values.extend_from_slice(&self.values(slot)?);
        }
        Ok(values)
    }

    /// Replaces the values by others in the order of [`to_vec`](Self::to_vec).
    pub fn set(&mut self, mut values: &[f32]) -> Result<()> {
        let slots_in_use = self.slots_in_use();
        let slots = match &mut self.storage {
            Storage::Host(slots) => &mut slots[..slots_in_use],
            Storage::Gpu(flat) => return flat.upload(slots_in_use, values),
        };
        for (slot, &count) in slots.iter_mut().zip(&self.counts) {
            let Some(own) = values.split_off(..count) else { bail!("the gradients are of another network") };
            own.clone_into(slot);
        }
        Ok(())
    }

    /// Promises that only one more backward pass adds to these, which then starts the sum over all GPUs of each
    /// bucket that it completes. [`all_reduce`](Self::all_reduce) must follow.
    pub fn all_reduce_during_backward(&mut self, team: Arc<dyn AllReduce>) {
        if let Storage::Gpu(flat) = &mut self.storage {
            flat.overlap_with(team);
        }
    }

    pub(crate) fn start_complete_buckets(&mut self, is_complete: impl Fn(usize) -> bool) -> Result<()> {
        match &mut self.storage {
            Storage::Host(_) => Ok(()),
            Storage::Gpu(flat) => flat.start_complete_buckets(is_complete),
        }
    }

    /// Replaces the values by their sums over a team of GPUs.
    pub fn all_reduce(&mut self, team: Arc<dyn AllReduce>) -> Result<()> {
        let Storage::Gpu(flat) = &mut self.storage else { bail!("these gradients are on the CPU") };
        flat.overlap_with(team.clone());
        flat.start_complete_buckets(|_| true)?;
        team.finish()
    }
}
