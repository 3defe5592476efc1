//! The operations that are a single kernel each way.

use candle_core::{Result, Tensor};

use super::{Gpu, Launched, OnGpu};
use crate::{
    check::Op,
    ops::{Add, Excite, Gelu, Lookup, MeanPool, Planes, Positions, Tanh},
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

impl OnGpu<1> for Lookup {
    const OP: Op = Op::Lookup;

    fn launch(&self, gpu: &Gpu, [table]: [&Tensor; 1]) -> Output {
        let shape = [self.indices.len() / self.group, table.dim(1)?];
        fill(gpu, "look_up", shape, &[table, self.indices.on_gpu()?], &[self.group as u32])
    }

    fn launch_backward(&self, gpu: &Gpu, [table]: [&Tensor; 1], pass: &Launched) -> Result<Vec<Tensor>> {
        let of_table = table.zeros_like()?;
        let tensors = [&pass.gradient, self.indices.on_gpu()?, &of_table];
        gpu.launch("look_up_backward", pass.output.dims2()?.into(), &tensors, &[self.group as u32])?;
        Ok(vec![of_table])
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
