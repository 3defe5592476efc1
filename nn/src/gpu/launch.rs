//! Calling a kernel. Its arguments are given in the order of its parameters, and their traffic is counted.

use anyhow::{Result, ensure};
use candle_core::Tensor;

use super::{
    Gpu,
    driver::{Argument, Lanes, Launch},
    memory::bytes_of,
    profile::Cost,
};

/// Threads in a block, for every kernel but attention's.
pub(super) const BLOCK: usize = 256;
/// Threads that run in step.
pub(super) const WARP: usize = 32;
/// Bytes to which a pack of eight lanes is aligned.
const ALIGNMENT: u64 = 16;

/// A launch that is being put together. The tensors must be of the types and sizes that the kernel's text
/// expects. An optional operand is `None` when it is absent.
#[must_use]
pub(super) struct KernelCall<'a> {
    gpu: &'a Gpu,
    cost: Cost,
    arguments: Vec<Argument>,
    is_aligned: bool,
    /// The first thing that was wrong with an operand.
    outcome: Result<()>,
}

impl Gpu {
    pub(super) fn kernel(&self, name: &'static str) -> KernelCall<'_> {
        KernelCall {
            gpu: self,
            cost: Cost { kernel: name, bytes: 0, flops: 0 },
            arguments: Vec::with_capacity(16),
            is_aligned: true,
            outcome: Ok(()),
        }
    }
}

impl KernelCall<'_> {
    /// An operand that is read.
    pub fn reads<'t>(self, tensor: impl Into<Option<&'t Tensor>>) -> Self {
        let tensor = tensor.into();
        self.operand(tensor, Argument::Input, tensor.map_or(0, bytes_of))
    }

    /// An operand of which only so many values are read.
    pub fn reads_part(self, tensor: &Tensor, values: usize) -> Self {
        self.operand(Some(tensor), Argument::Input, values * tensor.dtype().size_in_bytes())
    }

    /// An operand that is written.
    pub fn writes<'t>(self, tensor: impl Into<Option<&'t Tensor>>) -> Self {
        let tensor = tensor.into();
        self.operand(tensor, Argument::Output, tensor.map_or(0, bytes_of))
    }

    /// An operand that is read and written.
    pub fn updates<'t>(self, tensor: impl Into<Option<&'t Tensor>>) -> Self {
        let tensor = tensor.into();
        self.operand(tensor, Argument::Output, 2 * tensor.map_or(0, bytes_of))
    }

    fn operand(mut self, tensor: Option<&Tensor>, argument: fn(u64) -> Argument, bytes: usize) -> Self {
        // An empty view may point past the end of its storage.
        let tensor = tensor.filter(|tensor| tensor.elem_count() > 0);
        match tensor.map_or(Ok(0), |tensor| self.gpu.address(tensor)) {
            Ok(address) => {
                self.arguments.push(argument(address));
                self.is_aligned &= address.is_multiple_of(ALIGNMENT);
                self.cost.bytes += bytes;
            }
            Err(error) => self.outcome = self.outcome.and(Err(error)),
        }
        self
    }

    /// A `u32`. Every size is below 2^31, since every tensor's is.
    pub fn whole(mut self, value: usize) -> Self {
        self.arguments.push(Argument::Whole(value as u32));
        self
    }

    /// A `u32` that is 0 or 1.
    pub fn flag(self, value: bool) -> Self {
        self.whole(value.into())
    }

    /// A `float`.
    pub fn float(mut self, value: f32) -> Self {
        self.arguments.push(Argument::Float(value));
        self
    }

    /// Counts traffic through pointers that are not among the arguments.
    pub fn indirect_bytes(mut self, bytes: usize) -> Self {
        self.cost.bytes += bytes;
        self
    }

    /// Counts the matrix products inside the kernel.
    pub fn flops(mut self, flops: usize) -> Self {
        self.cost.flops = flops;
        self
    }

    /// The most lanes that fit rows of `width` and the operands so far.
    pub fn lanes(&self, width: usize) -> Lanes {
        if self.is_aligned { Lanes::for_width(width) } else { Lanes::One }
    }

    /// Launches a kernel that begins with `FOR_EACH_PACK`, and whose last parameters are `rows` and `width`.
    pub fn for_each_pack(self, rows: usize, width: usize) -> Result<()> {
        let lanes = self.lanes(width);
        let blocks = (rows * width / lanes.count()).div_ceil(BLOCK);
        self.whole(rows).whole(width).launch(lanes, blocks, BLOCK)
    }

    /// Launches so many blocks of so many threads, or nothing if there is no block.
    #[allow(unsafe_code)]
    pub fn launch(self, lanes: Lanes, blocks: usize, threads: usize) -> Result<()> {
        let Self { gpu, cost, arguments, is_aligned, outcome } = self;
        outcome?;
        ensure!(is_aligned || lanes == Lanes::One, "an operand of {} is not aligned", cost.kernel);
        if blocks == 0 {
            return Ok(());
        }
        let launch = Launch {
            kernel: cost.kernel,
            lanes,
            blocks: blocks.try_into()?,
            threads: threads.try_into()?,
            arguments: &arguments,
        };
        // SAFETY: only `forms/` makes these calls, on tensors whose shapes have been checked, and the emulator
        // compares each call with its kernel's signature.
        gpu.submit(cost, || unsafe { gpu.driver.launch(&launch) })
    }
}
