use anyhow::{Result, ensure};
use candle_core::Tensor;

use crate::{
    Backend, Init, OpKind, Parameter, Parameters, SQUARES, Segments, Value,
    gpu::{
        Gpu,
        forms::{self, NormInputs},
    },
    ops,
};

/// Standardises each channel of some boards, then applies a gain and a bias.
pub struct BatchNorm {
    gain: Parameter,
    bias: Parameter,
    running_mean: Parameter,
    running_variance: Parameter,
}

/// Where batch norm takes its moments from. Cheap to clone.
#[derive(Clone)]
pub struct NormGroups {
    /// Of boards.
    pub(crate) groups: Segments,
    /// From each group itself, and not from the running values.
    pub(crate) uses_own_moments: bool,
}

impl NormGroups {
    /// For training: each shard, of so many boards, has its own moments. So the result does not depend on
    /// how the shards are dealt to workers. The CPU takes one shard at a time.
    pub fn per_shard(boards: Vec<u32>, backend: Backend) -> Result<Self> {
        ensure!(boards.len() == 1 || !matches!(backend, Backend::Cpu), "the CPU takes one shard at a time");
        Ok(Self { groups: Segments::new(boards, backend)?, uses_own_moments: true })
    }

    /// So many boards, all with the running moments.
    pub fn running(boards: u32, backend: Backend) -> Result<Self> {
        Ok(Self { groups: Segments::new([boards], backend)?, uses_own_moments: false })
    }
}

impl BatchNorm {
    /// For so many channels.
    pub fn new(parameters: &mut Parameters, name: &str, channels: usize) -> Result<Self> {
        let mut vector = |part, init| parameters.add(&format!("{name}.{part}"), &[channels], init);
        Ok(Self {
            gain: vector("weight", Init::Constant(1.0))?,
            bias: vector("bias", Init::Constant(0.0))?,
            running_mean: vector("running_mean", Init::Statistic(0.0))?,
            running_variance: vector("running_var", Init::Statistic(1.0))?,
        })
    }

    /// `x` is (boards x 64, channels).
    pub fn forward(&self, x: &Value, groups: &NormGroups) -> Result<Value> {
        self.apply(x, groups, false)
    }

    /// The same followed by a ReLU, in one pass.
    pub fn forward_relu(&self, x: &Value, groups: &NormGroups) -> Result<Value> {
        self.apply(x, groups, true)
    }

    /// The GPU, if it runs batch norm as kernels.
    pub(super) fn kernels_for(x: &Value) -> Option<&'static Gpu> {
        x.tape().kernels_for(OpKind::BatchNorm).filter(|gpu| gpu.trusts(OpKind::Moments))
    }

    pub(super) fn inputs(&self, x: &Value, groups: &NormGroups) -> Result<NormInputs> {
        let expected = [SQUARES * groups.groups.rows(), self.gain.tensor().elem_count()];
        ensure!(x.dims() == expected, "{} is given {:?} for {expected:?}", self.gain.name(), x.dims());
        let tape = x.tape();
        Ok(NormInputs {
            x: x.clone(),
            groups: groups.clone(),
            gain: tape.parameter(&self.gain),
            bias: tape.parameter(&self.bias),
            running_mean: tape.parameter(&self.running_mean),
            running_variance: tape.parameter(&self.running_variance),
        })
    }

    fn apply(&self, x: &Value, groups: &NormGroups, has_relu: bool) -> Result<Value> {
        let inputs = self.inputs(x, groups)?;
        if let Some(gpu) = Self::kernels_for(x) {
            return forms::batch_norm(gpu, inputs, has_relu);
        }
        let moments = if groups.uses_own_moments { own_moments(&inputs)? } else { running_moments(&inputs)? };
        let NormGroups { groups, uses_own_moments } = groups.clone();
        let norm = ops::BatchNorm { groups, uses_own_moments, has_relu };
        x.tape().apply_cpu_form(norm, [x, &inputs.gain, &inputs.bias, &moments])
    }
}

/// (1, 2, channels)
fn running_moments(inputs: &NormInputs) -> Result<Value> {
    let moments = Tensor::stack(&[inputs.running_mean.tensor(), inputs.running_variance.tensor()], 0)?;
    Ok(inputs.x.tape().constant(moments.unsqueeze(0)?))
}

/// Each group's moments. The running values' drift leaves with the gradients, so a pass that is computed
/// twice counts once.
fn own_moments(inputs: &NormInputs) -> Result<Value> {
    let tape = inputs.x.tape();
    let groups = &inputs.groups.groups;
    let running_mean = inputs.running_mean.clone();
    let running_variance = inputs.running_variance.clone();
    let moments = tape.apply_cpu_form(
        ops::Moments { groups: groups.clone() },
        [&inputs.x.detach(), &running_mean.detach(), &running_variance.detach()],
    )?;
    let drift = moments.tensor().get(groups.count())?;
    tape.record(move |pass| {
        pass.add(&running_mean, drift.get(0)?)?;
        pass.add(&running_variance, drift.get(1)?)
    });
    Ok(moments)
}
