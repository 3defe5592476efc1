//! The little that is asked of a GPU. Everything above it runs in the tests, against an emulator.

use candle_core::{DType, Device, Result, Storage, Tensor};

/// The kernels are compiled once for each of these numbers of lanes.
pub const WIDTHS: [usize; 2] = [1, 8];

macro_rules! kernels {
    ($($file:literal),+) => { concat!($(include_str!(concat!("kernels/", $file, ".cu"))),+) };
}

/// The text of all the kernels, for activations of type `real`.
pub fn source(real: DType, lanes: usize) -> String {
    let text = kernels!(
        "prelude",
        "attention",
        "batch_norm",
        "choice",
        "convolution",
        "excite",
        "ge2e",
        "inputs",
        "layer_norm",
        "linear",
        "lstm",
        "pointwise",
        "pool",
        "sums",
        "update"
    );
    format!("#define BF16 {}\n#define LANES {lanes}\n{text}", u8::from(real == DType::BF16))
}

/// One call of a kernel.
pub struct Launch {
    /// Its name.
    pub kernel: &'static str,
    /// An index into [`WIDTHS`].
    pub module: usize,
    /// Rows times columns.
    pub threads: usize,
    /// The bytes of its struct of arguments, and then zeros.
    pub arguments: [u64; 16],
    /// How many of those bytes are the struct's.
    pub size: usize,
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

/// `c (m, n) = a (m, k) b (k, n)` for each of a batch, summed in f32.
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
    pub adds: bool,
}

/// A device with the kernels loaded. Work is queued in order, and no call waits for it.
#[allow(unsafe_code)]
pub trait Driver: Send + Sync {
    /// Where its tensors live.
    fn device(&self) -> &Device;

    /// A tensor that holds anything.
    fn allocate(&self, shape: &[usize], dtype: DType) -> Result<Tensor>;

    /// Copies words to the device beside the queued work, and returns when they have arrived.
    fn upload(&self, words: &[u32]) -> Result<Tensor>;

    /// Where a tensor's storage starts, if it is on this device.
    fn base_address(&self, storage: &Storage) -> Option<u64>;

    /// # Safety
    /// The arguments are the kernel's, and all that it touches through them is allocated.
    unsafe fn launch(&self, launch: &Launch) -> Result<()>;

    /// # Safety
    /// The matrices are allocated.
    unsafe fn multiply(&self, gemm: &Gemm) -> Result<()>;
}
