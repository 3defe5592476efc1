//! The little that is asked of a GPU. Everything above it also runs against an emulator.

use anyhow::Result;
use candle_core::{DType, Device, Storage, Tensor};

/// Neighbouring values that a thread loads at once, where the width allows: 128 bits of bf16.
pub const PACK: usize = 8;

/// How many values make a pack. The kernels are compiled once for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lanes {
    /// For any width.
    One,
    /// [`PACK`], for widths that are a multiple of it and operands that are aligned to 16 bytes.
    Eight,
}

impl Lanes {
    /// In the order of their discriminants.
    pub const BOTH: [Self; 2] = [Self::One, Self::Eight];

    /// The most that fit rows of `width` values.
    pub fn for_width(width: usize) -> Self {
        if width.is_multiple_of(PACK) { Self::Eight } else { Self::One }
    }

    /// As a number.
    pub fn count(self) -> usize {
        match self {
            Self::One => 1,
            Self::Eight => PACK,
        }
    }
}

/// Each file may use those before it.
const KERNEL_FILES: [&str; 14] = [
    include_str!("kernels/prelude.cu"),
    include_str!("kernels/pointwise.cu"),
    include_str!("kernels/sums.cu"),
    include_str!("kernels/inputs.cu"),
    include_str!("kernels/lookup.cu"),
    include_str!("kernels/convolution.cu"),
    include_str!("kernels/batch_norm.cu"),
    include_str!("kernels/squeeze_excite.cu"),
    include_str!("kernels/layer_norm.cu"),
    include_str!("kernels/attention.cu"),
    include_str!("kernels/lstm.cu"),
    include_str!("kernels/cross_entropy.cu"),
    include_str!("kernels/ge2e.cu"),
    include_str!("kernels/update.cu"),
];

/// The text of all the kernels, for activations of type `real`.
pub fn source(real: DType, lanes: Lanes) -> String {
    let is_bf16 = u8::from(real == DType::BF16);
    format!("#define BF16 {is_bf16}\n#define LANES {}\n{}", lanes.count(), KERNEL_FILES.concat())
}

/// One parameter of a kernel.
#[derive(Clone, Copy)]
pub enum Argument {
    /// The address of what it only reads, or 0 for an absent operand.
    Input(u64),
    /// The address of what it writes, or 0 for an absent operand.
    Output(u64),
    /// A `u32`.
    Whole(u32),
    /// A `float`.
    Float(f32),
}

/// One call of a kernel.
pub struct Launch<'a> {
    /// Its name.
    pub kernel: &'static str,
    /// Which compilation of it.
    pub lanes: Lanes,
    /// At least one.
    pub blocks: u32,
    /// In a block.
    pub threads: u32,
    /// In the kernel's order.
    pub arguments: &'a [Argument],
}

/// A batch of matrices as the BLAS takes them: column-major, and perhaps transposed before use.
#[derive(Clone, Copy)]
pub struct Operand {
    /// Of the first value.
    pub address: u64,
    /// f32 or bf16.
    pub dtype: DType,
    /// Whether what is stored is the transpose.
    pub is_transposed: bool,
    /// Values from one stored column to the next.
    pub leading: usize,
    /// Values from one matrix to the next.
    pub stride: usize,
}

/// `c (m, n) = a (m, k) b (k, n)` for each of a batch, summed in f32. No size is zero.
#[allow(missing_docs, reason = "the BLAS's own names")]
pub struct Gemm {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub batches: usize,
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    /// Adds to `c` in place of overwriting it.
    pub accumulates: bool,
}

/// Waits for some work, and says how many seconds the device spent on it.
pub type Stopwatch = Box<dyn FnOnce() -> Result<f64> + Send>;

/// A device with the kernels loaded. Work is queued in order, and only `upload` and `download` wait.
#[allow(unsafe_code)]
pub trait Driver: Send + Sync {
    /// Where its tensors live.
    fn device(&self) -> &Device;

    /// False if its tensors have only shapes.
    fn holds_values(&self) -> bool {
        true
    }

    /// Lets this thread free the device's tensors.
    fn bind_thread(&self) -> Result<()> {
        Ok(())
    }

    /// A vector of at least one value, which holds anything.
    fn allocate(&self, count: usize, dtype: DType) -> Result<Tensor>;

    /// Copies at least one word to the device beside the queued work, and returns when they have arrived.
    fn upload(&self, words: &[u32]) -> Result<Tensor>;

    /// Where a tensor's storage starts, if it is on this device.
    fn base_address(&self, storage: &Storage) -> Option<u64>;

    /// Calls `queue`, and times the work that it queues if the device can.
    fn timed(&self, queue: &mut dyn FnMut() -> Result<()>) -> Result<Option<Stopwatch>> {
        queue()?;
        Ok(None)
    }

    /// Waits for the queued work, and then copies from the device.
    ///
    /// # Safety
    /// As many values are allocated at `address`.
    unsafe fn download(&self, address: u64, values: &mut [f32]) -> Result<()>;

    /// # Safety
    /// The bytes are allocated.
    unsafe fn zero(&self, address: u64, bytes: usize) -> Result<()>;

    /// # Safety
    /// Both ranges are allocated, and they do not overlap.
    unsafe fn copy(&self, source: u64, target: u64, bytes: usize) -> Result<()>;

    /// # Safety
    /// The arguments are the kernel's, and all that it touches through them is allocated.
    unsafe fn launch(&self, launch: &Launch<'_>) -> Result<()>;

    /// # Safety
    /// The matrices are allocated.
    unsafe fn multiply(&self, gemm: &Gemm) -> Result<()>;
}
