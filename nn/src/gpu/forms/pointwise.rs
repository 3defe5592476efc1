//! Operations that treat each value alone.

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

use super::sums::{add_bias_gradient, partial_rows};
use crate::{Activation, Dropout, OpKind, Value, gpu::Gpu};

/// The tensor's rows and the width of each.
fn rows_and_width(tensor: &Tensor) -> (usize, usize) {
    let width = tensor.dims().last().copied().unwrap_or(1);
    (tensor.elem_count() / width.max(1), width)
}

/// These serve every other form, the reference forms too. So without our kernels they use candle's.
impl Gpu {
    /// Between f32 and the type of activations. A tensor of that type already is not copied.
    pub(crate) fn cast(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        if x.dtype() == dtype || !self.trusts(OpKind::Add) {
            return Ok(x.to_dtype(dtype)?);
        }
        let y = self.allocate(x.dims(), dtype)?;
        let kernel = if dtype == DType::F32 { "to_floats" } else { "to_reals" };
        self.kernel(kernel).reads(x).writes(&y).for_each_pack(1, x.elem_count())?;
        Ok(y)
    }

    /// Adds a term of either type to an f32 sum, in place.
    pub(crate) fn accumulate(&self, term: &Tensor, sum: &Tensor) -> Result<()> {
        ensure!(term.elem_count() == sum.elem_count(), "cannot add {:?} to {:?}", term.dims(), sum.dims());
        let term = self.cast(term, DType::F32)?;
        if !self.trusts(OpKind::Add) {
            return self.copy(&(sum + term.reshape(sum.shape())?)?, sum);
        }
        self.kernel("accumulate").reads(&term).updates(sum).for_each_pack(1, sum.elem_count())
    }

    /// The sum of two tensors of one shape and type.
    pub(crate) fn add(&self, x: &Tensor, other: &Tensor) -> Result<Tensor> {
        if !self.trusts(OpKind::Add) {
            return Ok((x + other)?);
        }
        if x.dtype() == self.real() {
            return launch_activate(self, x, None, Some(other), Activation::Identity);
        }
        let sum = self.floats(x.dims())?;
        self.copy(x, &sum)?;
        self.accumulate(other, &sum)?;
        Ok(sum)
    }
}

/// `activation(x + bias) + residual`.
fn launch_activate(
    gpu: &Gpu,
    x: &Tensor,
    bias: Option<&Tensor>,
    residual: Option<&Tensor>,
    activation: Activation,
) -> Result<Tensor> {
    let (rows, width) = rows_and_width(x);
    let y = gpu.reals(x.dims())?;
    let call = gpu.kernel("activate").reads(x).reads(bias).reads(residual).writes(&y);
    call.whole(activation as usize).for_each_pack(rows, width)?;
    Ok(y)
}

/// `x + bias + other`. The sum of two f32 values, such as losses, stays in f32.
pub(crate) fn add(gpu: &'static Gpu, x: &Value, bias: Option<Value>, other: &Value) -> Result<Value> {
    let sum = if bias.is_none() && x.tensor().dtype() == other.tensor().dtype() {
        gpu.add(x.tensor(), other.tensor())?
    } else {
        let bias = bias.as_ref().map(Value::tensor);
        launch_activate(gpu, &x.reals(gpu)?, bias, Some(&other.reals(gpu)?), Activation::Identity)?
    };
    let y = x.tape().output(sum, &[x, bias.as_ref().unwrap_or(x), other]);
    let terms = [x.clone(), other.clone()];
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        add_bias_gradient(gpu, pass, bias.as_ref(), &grad_y)?;
        for term in &terms {
            pass.add(term, grad_y.clone())?;
        }
        Ok(())
    }))
}

/// `activation(x + bias)`.
pub(crate) fn activate(
    gpu: &'static Gpu,
    x: &Value,
    bias: Option<Value>,
    activation: Activation,
) -> Result<Value> {
    let x_reals = x.reals(gpu)?;
    let y = launch_activate(gpu, &x_reals, bias.as_ref().map(Value::tensor), None, activation)?;
    let y = x.tape().output(y, &[x, bias.as_ref().unwrap_or(x)]);
    let x = x.clone();
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        if activation == Activation::Identity {
            add_bias_gradient(gpu, pass, bias.as_ref(), &grad_y)?;
            return pass.add(&x, grad_y);
        }
        let (rows, width) = rows_and_width(&grad_y);
        let grad_x = gpu.reals(x.dims())?;
        let partial_sums = bias.as_ref().map(|_| gpu.floats(&[partial_rows(rows), width])).transpose()?;
        gpu.kernel("activate_backward")
            .reads(&x_reals)
            .reads(bias.as_ref().map(Value::tensor))
            .reads(&grad_y)
            .writes(&grad_x)
            .writes(partial_sums.as_ref())
            .whole(activation as usize)
            .whole(rows)
            .for_each_pack(partial_rows(rows), width)?;
        if let (Some(bias), Some(partial_sums)) = (&bias, &partial_sums) {
            gpu.add_column_sums(partial_sums, &[&pass.parameter_gradient(bias)?])?;
        }
        pass.add(&x, grad_x)
    }))
}

fn launch_dropout(gpu: &Gpu, x: &Tensor, dropout: &Dropout) -> Result<Tensor> {
    let (rows, width) = rows_and_width(x);
    let y = gpu.reals(x.dims())?;
    let call = gpu.kernel("dropout").reads(x).reads(dropout.keys.on_gpu()?).writes(&y);
    call.whole(dropout.threshold() as usize).float(dropout.scale()).for_each_pack(rows, width)?;
    Ok(y)
}

pub(crate) fn dropout(gpu: &'static Gpu, x: &Value, dropout: &Dropout) -> Result<Value> {
    let y = x.tape().output(launch_dropout(gpu, &x.reals(gpu)?, dropout)?, &[x]);
    let x = x.clone();
    let dropout = dropout.clone();
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        pass.add(&x, launch_dropout(gpu, &grad_y, &dropout)?)
    }))
}
