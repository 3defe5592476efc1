use candle_core::{Module, Result, Tensor};

use crate::Operation;

/// `x weightᵀ + bias` and perhaps a ReLU, of `weight` (outputs, inputs) and `bias` (outputs). `x` is read as
/// rows of the inputs, whatever its shape.
pub(crate) struct Linear {
    pub has_relu: bool,
}

impl Operation<3> for Linear {
    fn reference(&self, [x, weight, bias]: [&Tensor; 3]) -> Result<Tensor> {
        let inputs = weight.dim(1)?;
        let x = x.reshape((x.elem_count() / inputs, inputs))?;
        let y = candle_nn::Linear::new(weight.clone(), Some(bias.clone())).forward(&x)?;
        if self.has_relu { y.relu() } else { Ok(y) }
    }
}
