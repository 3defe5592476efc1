use anyhow::{Result, ensure};

use crate::{Init, OpKind, Parameter, Parameters, Value, gpu::forms, ops};

/// The recurrent part of an LSTM layer, with PyTorch's order of gates. It starts as Keras's does.
pub struct Lstm {
    /// (4 x cells, cells)
    weight: Parameter,
    bias: Parameter,
}

impl Lstm {
    /// With so many cells.
    pub fn new(parameters: &mut Parameters, name: &str, cells: usize) -> Result<Self> {
        Ok(Self {
            weight: parameters.add(
                &format!("{name}.weight"),
                &[4 * cells, cells],
                Init::Glorot(5 * cells),
            )?,
            bias: parameters.add(&format!("{name}.bias"), &[4 * cells], Init::ForgetBias)?,
        })
    }

    /// From the inputs' share of the gates (steps x sequences, 4 x cells) to (steps x sequences, cells),
    /// starting at a state of zeros.
    pub fn forward(&self, x: &Value, sequences: usize) -> Result<Value> {
        let tape = x.tape();
        let weight = tape.parameter(&self.weight);
        let bias = tape.parameter(&self.bias);
        let has_whole_steps = x.rows() > 0 && x.rows().is_multiple_of(sequences);
        ensure!(
            has_whole_steps && x.width() == bias.width(),
            "{} is given {:?}",
            self.weight.name(),
            x.dims()
        );
        match tape.kernels_for(OpKind::Lstm) {
            Some(gpu) => forms::lstm(gpu, x, weight, bias, sequences),
            None => tape.apply_cpu_form(ops::Lstm { sequences }, [x, &weight, &bias]),
        }
    }
}
