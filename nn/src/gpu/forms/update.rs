//! The optimiser's step for every parameter, in one launch.

use anyhow::{Result, ensure};
use candle_core::Tensor;

use crate::{
    Backend, IndexBuffer, ParameterKind,
    gpu::{
        Gpu, PACK,
        driver::Lanes,
        flat_gradients::{FlatGradients, Layout},
        launch::BLOCK,
        memory::bytes_of,
    },
    ops::Update,
    optimiser::ParameterState,
};

/// `UpdateEntry` in `../kernels/update.cu`. An absent tensor's address is 0.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct UpdateEntry {
    weights: u64,
    mean: u64,
    squares: u64,
    rounded: u64,
    offset: u32,
    count: u32,
    first_block: u32,
    is_statistic: u32,
    rate_factor: f32,
    decay: f32,
}

/// Where each parameter's tensors are. It must not outlive the states that it was made from.
pub(crate) struct UpdateTable {
    gpu: &'static Gpu,
    entries: IndexBuffer,
    entry_of_block: IndexBuffer,
    /// Values in the gradients' buffer.
    gradient_count: usize,
    /// The traffic through the entries' addresses.
    bytes: usize,
}

impl UpdateTable {
    pub fn new(gpu: &'static Gpu, states: &[ParameterState]) -> Result<Self> {
        let parameters: Vec<_> = states.iter().map(|state| state.parameter.clone()).collect();
        let layout = Layout::new(&parameters);
        let address = |tensor: Option<&Tensor>| tensor.map_or(Ok(0), |tensor| gpu.address(tensor));
        let mut entries = Vec::new();
        let mut entry_of_block = Vec::new();
        let mut bytes = 0;
        for (index, (state, slot)) in states.iter().zip(&layout.slots).enumerate() {
            let parameter = &state.parameter;
            entries.push(UpdateEntry {
                weights: gpu.address(parameter.tensor())?,
                mean: gpu.address(&state.mean)?,
                squares: address(state.squares.as_ref())?,
                rounded: address(parameter.rounded())?,
                offset: slot.start.try_into()?,
                count: slot.len().try_into()?,
                first_block: entry_of_block.len().try_into()?,
                is_statistic: (parameter.kind() == ParameterKind::Statistic).into(),
                rate_factor: state.rate_factor as f32,
                decay: state.weight_decay,
            });
            entry_of_block.extend(std::iter::repeat_n(index as u32, slot.len().div_ceil(BLOCK * PACK)));
            let updated = bytes_of(parameter.tensor())
                + bytes_of(&state.mean)
                + state.squares.as_ref().map_or(0, bytes_of);
            bytes += 2 * updated + parameter.rounded().map_or(0, bytes_of);
        }
        let backend = Backend::Gpu(gpu);
        Ok(Self {
            gpu,
            entries: IndexBuffer::new(bytemuck::cast_slice(&entries).into(), backend)?,
            entry_of_block: IndexBuffer::new(entry_of_block, backend)?,
            gradient_count: layout.length,
            bytes,
        })
    }

    /// `update` is what all the learnt parameters share. `squared_norm` stays on the device.
    pub fn update(
        &self,
        update: Update,
        statistics_rate: f32,
        gradients: &FlatGradients,
        squared_norm: &Tensor,
    ) -> Result<()> {
        ensure!(
            gradients.whole().elem_count() == self.gradient_count,
            "the gradients are of another network"
        );
        self.gpu
            .kernel("update")
            .reads(self.entries.on_gpu()?)
            .reads(self.entry_of_block.on_gpu()?)
            .reads(gradients.whole())
            .reads(squared_norm)
            .float(update.clip)
            .float(update.learning_rate)
            .float(statistics_rate)
            .float(update.beta1)
            .float(update.beta2)
            .float(update.correction1)
            .float(update.correction2)
            .float(update.epsilon)
            .indirect_bytes(self.bytes)
            .launch(Lanes::Eight, self.entry_of_block.len(), BLOCK)
    }
}
