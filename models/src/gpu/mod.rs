//! Operations on a GPU: our own kernels, with cuBLAS for every product.
//!
//! Activations are in the device's `real` type. Weights, their gradients and all sums are f32.

#[cfg(feature = "cuda")]
pub mod cuda;
pub mod driver;
#[cfg(any(test, feature = "emulator"))]
pub mod emulator;
mod learning;
mod lstm;
#[cfg(feature = "nccl")]
pub mod nccl;
mod norms;
mod products;
mod single;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Device, Result, Tensor, bail};

use self::driver::{Driver, Gemm, Launch, Operand, WIDTHS};
use crate::{check::Op, tape::Operation};

/// Rows that one thread adds up, in each round of a sum.
const FAN_IN: usize = 32;
/// Kernels index with 32 bits.
const MAX_VALUES: usize = i32::MAX as usize;

/// A GPU, and which of our kernels it runs.
pub struct Gpu {
    driver: Arc<dyn Driver>,
    real: DType,
    /// Any other operation runs as its plain twin.
    trusted: Vec<Op>,
    turn: Mutex<()>,
}

/// An operation's third form, in kernels.
pub(crate) trait OnGpu<const N: usize> {
    /// The name that it is checked under.
    const OP: Op;
    /// Whether its output is f32, whatever the type of activations.
    const IS_PRECISE: bool = false;

    /// The output, and what else the backward pass needs.
    fn launch(&self, gpu: &Gpu, inputs: [&Tensor; N]) -> Result<(Tensor, Vec<Tensor>)>;

    /// The gradients of the first inputs, in their types. The rest are constants.
    fn launch_backward(&self, _gpu: &Gpu, _inputs: [&Tensor; N], _pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(Vec::new())
    }
}

/// What an operation is given to go backward. It may change none of it.
pub(crate) struct Launched {
    pub output: Tensor,
    /// Of the output.
    pub gradient: Tensor,
    pub saved: Vec<Tensor>,
    /// False if the first input is a constant, whose gradient may then be anything.
    pub wants_first: bool,
}

/// The last two dimensions of a tensor as a factor of a product: as they are, or transposed.
#[derive(Clone, Copy)]
enum Factor<'a> {
    N(&'a Tensor),
    T(&'a Tensor),
}

impl Gpu {
    /// It lives as long as the process, as its context does.
    pub(crate) fn new(driver: Arc<dyn Driver>, real: DType, trusted: Vec<Op>) -> &'static Self {
        Box::leak(Box::new(Self { driver, real, trusted, turn: Mutex::default() }))
    }

    /// The same device, running only plain twins, in f32.
    pub(crate) fn plain(&self) -> &'static Self {
        Self::new(self.driver.clone(), DType::F32, Vec::new())
    }

    /// Where its tensors live.
    pub fn device(&self) -> &Device {
        self.driver.device()
    }

    /// The type of activations.
    pub fn real(&self) -> DType {
        self.real
    }

    pub(crate) fn trusts(&self, op: Op) -> bool {
        self.trusted.contains(&op)
    }

    /// Threads that compute side by side take turns, since they share one stream and cuBLAS's workspace.
    pub(crate) fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn upload(&self, words: &[u32]) -> Result<Tensor> {
        self.driver.upload(words)
    }

    /// By its kernels if they are trusted, and otherwise by its twin in f32.
    pub(crate) fn forward<const N: usize, O: Operation<N>>(
        &self,
        operation: &O,
        inputs: [&Tensor; N],
    ) -> Result<(Tensor, Vec<Tensor>)> {
        if self.trusts(O::OP) {
            return operation.launch(self, inputs);
        }
        let inputs = inputs.iter().map(|input| input.to_dtype(DType::F32)).collect::<Result<Vec<_>>>()?;
        let output = operation.plain(std::array::from_fn(|at| &inputs[at]))?.to_device(self.device())?;
        Ok((output.to_dtype(if O::IS_PRECISE { DType::F32 } else { self.real })?.contiguous()?, Vec::new()))
    }

    pub(crate) fn backward<const N: usize, O: Operation<N>>(
        &self,
        operation: &O,
        inputs: [&Tensor; N],
        pass: &Launched,
    ) -> Result<Vec<Tensor>> {
        if self.trusts(O::OP) {
            return operation.launch_backward(self, inputs, pass);
        }
        let variable = |input: &&Tensor| candle_core::Var::from_tensor(&input.to_dtype(DType::F32)?);
        let variables = inputs.iter().map(variable).collect::<Result<Vec<_>>>()?;
        let output = operation.plain(std::array::from_fn(|at| variables[at].as_tensor()))?;
        let gradients = (output * pass.gradient.to_dtype(DType::F32)?)?.sum_all()?.backward()?;
        let gradient = |(input, variable): (&Tensor, &candle_core::Var)| match gradients.get(variable) {
            Some(gradient) => gradient.detach().to_dtype(input.dtype())?.contiguous(),
            None => input.zeros_like(),
        };
        inputs.into_iter().zip(&variables).map(gradient).collect()
    }

    fn reals(&self, shape: &[usize]) -> Result<Tensor> {
        self.allocate(shape, self.real)
    }

    fn floats(&self, shape: &[usize]) -> Result<Tensor> {
        self.allocate(shape, DType::F32)
    }

    fn allocate(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        if shape.iter().product::<usize>() > MAX_VALUES {
            bail!("OUT_OF_MEMORY: a tensor of {shape:?} has more than 2^31 values");
        }
        self.driver.allocate(shape, dtype)
    }

    fn address(&self, tensor: &Tensor) -> Result<u64> {
        let (storage, layout) = tensor.storage_and_layout();
        match self.driver.base_address(&storage) {
            Some(base) if layout.is_contiguous() => {
                Ok(base + (layout.start_offset() * tensor.dtype().size_in_bytes()) as u64)
            }
            _ => bail!("a kernel needs contiguous tensors on its own device"),
        }
    }

    /// Runs `kernel` over a grid of `rows` and `width` values, eight to a thread where that fits.
    /// The tensors must be in the order, and of the types and sizes, that the kernel's text expects.
    #[allow(unsafe_code)]
    fn launch(
        &self,
        kernel: &'static str,
        [rows, width]: [usize; 2],
        tensors: &[&Tensor],
        scalars: &[u32],
    ) -> Result<()> {
        if rows * width == 0 {
            return Ok(());
        }
        let mut arguments = [0; 16];
        for (argument, tensor) in arguments.iter_mut().zip(tensors) {
            *argument = self.address(tensor)?;
        }
        let module =
            usize::from(width.is_multiple_of(WIDTHS[1]) && arguments.iter().all(|address| address % 16 == 0));
        let columns = width / WIDTHS[module];
        let words =
            &mut bytemuck::cast_slice_mut::<u64, u32>(&mut arguments[tensors.len()..])[..scalars.len() + 2];
        words.copy_from_slice(&[scalars, &[rows as u32, columns as u32]].concat());
        let size = 8 * tensors.len() + 4 * (scalars.len() + 2);
        // SAFETY: only this module's operations call this, and the tests run each of their launches.
        unsafe { self.driver.launch(&Launch { kernel, module, threads: rows * columns, arguments, size }) }
    }

    /// Writes `left x right` to `product`, or adds it. All three have the same leading dimensions.
    #[allow(unsafe_code)]
    fn multiply(&self, left: Factor<'_>, right: Factor<'_>, product: &Tensor, adds: bool) -> Result<()> {
        let describe = |factor| {
            let (Factor::N(tensor) | Factor::T(tensor)) = factor;
            let &[ref batches @ .., rows, columns] = tensor.dims() else {
                bail!("a factor needs two dimensions")
            };
            let is_transposed = matches!(factor, Factor::T(_));
            let (address, dtype) = (self.address(tensor)?, tensor.dtype());
            let operand =
                Operand { address, dtype, is_transposed, leading: columns.max(1), stride: rows * columns };
            let (rows, columns) = if is_transposed { (columns, rows) } else { (rows, columns) };
            Ok((operand, [batches.iter().product::<usize>(), rows, columns]))
        };
        let ((left, [batches, rows, depth]), (right, of_right)) = (describe(left)?, describe(right)?);
        let (c, of_product) = describe(Factor::N(product))?;
        if of_right[..2] != [batches, depth] || of_product != [batches, rows, of_right[2]] {
            bail!("({rows}, {depth}) times {of_right:?} does not give {of_product:?}");
        }
        if product.elem_count() == 0 {
            return Ok(());
        }
        // Row-major is the transpose of column-major, and (left right)ᵀ = rightᵀ leftᵀ.
        let gemm = Gemm { m: of_right[2], n: rows, k: depth, batches, a: right, b: left, c, adds };
        // SAFETY: each matrix is a whole contiguous tensor, and the shapes agree.
        unsafe { self.driver.multiply(&gemm) }
    }

    /// Room for the first round of a sum over `rows` rows of `width`.
    fn partial_sums(&self, rows: usize, width: usize) -> Result<Tensor> {
        self.floats(&[rows.div_ceil(FAN_IN).max(1), width])
    }

    /// From f32 (rows, width) to (width).
    fn sum_rows(&self, x: &Tensor) -> Result<Tensor> {
        let (rows, width) = x.dims2()?;
        if rows == 1 {
            return x.reshape(width);
        }
        let sums = self.partial_sums(rows, width)?;
        self.launch("sum_rows", [sums.dim(0)?, width], &[x, &sums], &[rows as u32, 0])?;
        self.sum_rows(&sums)
    }
}

/// The two halves of a vector.
fn halves(both: &Tensor) -> Result<[Tensor; 2]> {
    let half = both.elem_count() / 2;
    Ok([both.narrow(0, 0, half)?, both.narrow(0, half, half)?])
}
