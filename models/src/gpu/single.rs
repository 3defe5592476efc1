//! The operations that are a single kernel each way.

use candle_core::{DType, Result, Tensor};

use super::{Gpu, Launched, OnGpu};
use crate::{
    check::Op,
    ops::{
        Add, Choice, Dropout, Excite, Gelu, Lookup, MeanPool, Numbers, Planes, Positions, Relu, Swish, Tanh,
    },
};

type Output = Result<(Tensor, Vec<Tensor>)>;

/// Runs a kernel whose grid is its one output, which comes after the other tensors.
fn fill(gpu: &Gpu, kernel: &'static str, shape: [usize; 2], tensors: &[&Tensor], scalars: &[u32]) -> Output {
    let output = gpu.reals(&shape)?;
    gpu.launch(kernel, shape, &[tensors, &[&output]].concat(), scalars)?;
    Ok((output, Vec::new()))
}

/// The same, in the shape of the first tensor.
fn map(gpu: &Gpu, kernel: &'static str, tensors: &[&Tensor]) -> Result<Tensor> {
    fill(gpu, kernel, [1, tensors[0].elem_count()], tensors, &[])?.0.reshape(tensors[0].shape())
}

impl OnGpu<2> for Add {
    const OP: Op = Op::Add;

    fn launch(&self, gpu: &Gpu, [a, b]: [&Tensor; 2]) -> Output {
        // Gradients of weights are also added here, and are not in the kernel's type.
        Ok((if a.dtype() == gpu.real { map(gpu, "add", &[a, b])? } else { (a + b)? }, Vec::new()))
    }

    fn launch_backward(&self, _: &Gpu, _: [&Tensor; 2], pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(vec![pass.gradient.clone(); 2])
    }
}

impl OnGpu<1> for Gelu {
    const OP: Op = Op::Gelu;

    fn launch(&self, gpu: &Gpu, [x]: [&Tensor; 1]) -> Output {
        Ok((map(gpu, "gelu", &[x])?, Vec::new()))
    }

    fn launch_backward(&self, gpu: &Gpu, [x]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(vec![map(gpu, "gelu_backward", &[x, &pass.gradient])?])
    }
}

impl OnGpu<1> for Tanh {
    const OP: Op = Op::Tanh;

    fn launch(&self, gpu: &Gpu, [x]: [&Tensor; 1]) -> Output {
        Ok((map(gpu, "squash", &[x])?, Vec::new()))
    }

    fn launch_backward(&self, gpu: &Gpu, _: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(vec![map(gpu, "squash_backward", &[&pass.output, &pass.gradient])?])
    }
}

impl OnGpu<1> for Relu {
    const OP: Op = Op::Relu;

    fn launch(&self, gpu: &Gpu, [x]: [&Tensor; 1]) -> Output {
        Ok((map(gpu, "rectify", &[x])?, Vec::new()))
    }

    fn launch_backward(&self, gpu: &Gpu, _: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(vec![map(gpu, "rectify_backward", &[&pass.output, &pass.gradient])?])
    }
}

impl OnGpu<1> for Swish {
    const OP: Op = Op::Swish;

    fn launch(&self, gpu: &Gpu, [x]: [&Tensor; 1]) -> Output {
        Ok((map(gpu, "swish", &[x])?, Vec::new()))
    }

    fn launch_backward(&self, gpu: &Gpu, [x]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(vec![map(gpu, "swish_backward", &[x, &pass.gradient])?])
    }
}

impl OnGpu<3> for Excite {
    const OP: Op = Op::Excite;

    fn launch(&self, gpu: &Gpu, inputs: [&Tensor; 3]) -> Output {
        fill(gpu, "excite", inputs[0].dims2()?.into(), &inputs, &[])
    }

    fn launch_backward(
        &self,
        gpu: &Gpu,
        [x, controls, _]: [&Tensor; 3],
        pass: &Launched,
    ) -> Result<Vec<Tensor>> {
        let (of_x, of_controls, of_skip) =
            (gpu.reals(x.dims())?, gpu.reals(controls.dims())?, gpu.reals(x.dims())?);
        let tensors = [x, controls, &pass.output, &pass.gradient, &of_x, &of_controls, &of_skip];
        gpu.launch("excite_backward", [controls.dim(0)?, x.dim(1)?], &tensors, &[])?;
        Ok(vec![of_x, of_controls, of_skip])
    }
}

impl OnGpu<1> for MeanPool {
    const OP: Op = Op::MeanPool;

    fn launch(&self, gpu: &Gpu, [x]: [&Tensor; 1]) -> Output {
        fill(gpu, "mean_pool", [self.0.count(), x.dim(1)?], &[x, self.0.on_gpu()?], &[])
    }

    fn launch_backward(&self, gpu: &Gpu, [x]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        let of_x = gpu.reals(x.dims())?;
        gpu.launch(
            "mean_pool_backward",
            pass.output.dims2()?.into(),
            &[&pass.gradient, self.0.on_gpu()?, &of_x],
            &[],
        )?;
        Ok(vec![of_x])
    }
}

impl Lookup {
    /// The indices, the factors or else anything, and the scalars.
    fn arguments(&self) -> Result<(&Tensor, &Tensor, [u32; 2])> {
        let factors = self.factors.as_ref().unwrap_or(&self.indices).on_gpu()?;
        Ok((self.indices.on_gpu()?, factors, [self.group as u32, self.factors.is_some().into()]))
    }
}

/// The table is a weight or an activation.
impl OnGpu<1> for Lookup {
    const OP: Op = Op::Lookup;

    fn launch(&self, gpu: &Gpu, [table]: [&Tensor; 1]) -> Output {
        let (shape, (indices, factors, scalars)) =
            ([self.indices.len() / self.group, self.width], self.arguments()?);
        fill(gpu, "look_up", shape, &[&table.to_dtype(DType::F32)?, indices, factors], &scalars)
    }

    fn launch_backward(&self, gpu: &Gpu, [table]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        let (of_table, (indices, factors, scalars)) =
            (Tensor::zeros(table.shape(), DType::F32, gpu.device())?, self.arguments()?);
        let tensors = [&pass.gradient, indices, factors, &of_table];
        gpu.launch("look_up_backward", pass.output.dims2()?.into(), &tensors, &scalars)?;
        Ok(vec![of_table.to_dtype(table.dtype())?])
    }
}

impl OnGpu<1> for Choice {
    const OP: Op = Op::Choice;
    const IS_PRECISE: bool = true;

    fn launch(&self, gpu: &Gpu, [logits]: [&Tensor; 1]) -> Output {
        let (figures, chances) = (gpu.floats(&[self.options.count(), 4])?, gpu.floats(logits.dims())?);
        let tensors = [logits, self.options.on_gpu()?, self.targets.on_gpu()?, &chances, &figures];
        gpu.launch("choose", [self.options.count(), 1], &tensors, &self.weights().map(f32::to_bits))?;
        Ok((gpu.sum_rows(&figures)?, vec![chances]))
    }

    fn launch_backward(&self, gpu: &Gpu, [logits]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        let of_logits = gpu.reals(logits.dims())?;
        let tensors =
            [&pass.saved[0], self.options.on_gpu()?, self.targets.on_gpu()?, &pass.gradient, &of_logits];
        gpu.launch(
            "choose_backward",
            [self.options.count(), 1],
            &tensors,
            &self.weights().map(f32::to_bits),
        )?;
        Ok(vec![of_logits])
    }
}

impl OnGpu<1> for Dropout {
    const OP: Op = Op::Dropout;

    fn launch(&self, gpu: &Gpu, [x]: [&Tensor; 1]) -> Output {
        let scalars = [self.threshold(), self.scale().to_bits()];
        fill(gpu, "drop_out", x.dims2()?.into(), &[x, self.keys.on_gpu()?], &scalars)
    }

    fn launch_backward(&self, gpu: &Gpu, _: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        Ok(vec![self.launch(gpu, [&pass.gradient])?.0])
    }
}

impl OnGpu<0> for Numbers {
    const OP: Op = Op::Numbers;

    fn launch(&self, gpu: &Gpu, []: [&Tensor; 0]) -> Output {
        fill(gpu, "numbers", [self.bits.len() / self.width, self.width], &[self.bits.on_gpu()?], &[])
    }
}

impl OnGpu<0> for Planes {
    const OP: Op = Op::Planes;

    fn launch(&self, gpu: &Gpu, []: [&Tensor; 0]) -> Output {
        fill(
            gpu,
            "expand_planes",
            [64 * self.boards(), self.channels],
            &[self.words.on_gpu()?],
            &[self.count as u32],
        )
    }
}

impl OnGpu<0> for Positions {
    const OP: Op = Op::Positions;

    fn launch(&self, gpu: &Gpu, []: [&Tensor; 0]) -> Output {
        fill(gpu, "positions", [self.numbers.len(), self.width], &[self.numbers.on_gpu()?], &[])
    }
}
