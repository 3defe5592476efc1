use anyhow::Result;

use crate::{
    Value,
    gpu::{Gpu, product::MatrixView},
};

/// `x weightᵀ`, of a `weight` (outputs, inputs) and `x` read as rows of the inputs.
pub(crate) fn matmul(gpu: &'static Gpu, x: &Value, weight: &Value) -> Result<Value> {
    let (outputs, inputs) = weight.tensor().dims2()?;
    let x_reals = x.reals(gpu)?;
    let weight_reals = weight.reals(gpu)?;
    let y = gpu.reals(&[x_reals.elem_count() / inputs, outputs])?;
    gpu.product(
        "gemm_linear",
        MatrixView::new(&x_reals, inputs),
        MatrixView::new(&weight_reals, inputs).transposed(),
    )
    .write_to(MatrixView::new(&y, outputs))?;

    let y = x.tape().output(y, &[x, weight]);
    let x = x.clone();
    let weight = weight.clone();
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        let grad_y = MatrixView::new(&grad_y, outputs);
        let grad_weight = pass.parameter_gradient(&weight)?;
        gpu.product("gemm_linear_grad_weight", grad_y.transposed(), MatrixView::new(&x_reals, inputs))
            .add_to(MatrixView::new(&grad_weight, inputs))?;
        if !x.needs_gradient() {
            return Ok(());
        }
        let grad_x = gpu.reals(x.dims())?;
        gpu.product("gemm_linear_grad_x", grad_y, MatrixView::new(&weight_reals, inputs))
            .write_to(MatrixView::new(&grad_x, inputs))?;
        pass.add(&x, grad_x)
    }))
}
