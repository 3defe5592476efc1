//! Batch norm. A thread takes one pack of channels down one board, so a kernel's rows are boards.

use anyhow::Result;
use candle_core::Tensor;

use crate::{
    SQUARES, Segments, Value,
    backward::BackwardPass,
    gpu::{Gpu, launch::KernelCall},
    layers::NormGroups,
};

/// What batch norm is given, in any form.
pub(crate) struct NormInputs {
    /// (boards x 64, channels)
    pub x: Value,
    pub groups: NormGroups,
    pub gain: Value,
    pub bias: Value,
    pub running_mean: Value,
    pub running_variance: Value,
}

/// A batch norm whose moments are known.
pub(super) struct Norm {
    gpu: &'static Gpu,
    pub inputs: NormInputs,
    x: Tensor,
    /// (groups, channels)
    means: Tensor,
    /// (groups, channels)
    variances: Tensor,
    /// What [`board_sums`](Self::board_sums) gives, if the moments were found from it.
    board_sums: Option<Tensor>,
}

/// What lies between a norm and the gradient that it is given.
pub(super) enum Follower<'a> {
    Nothing,
    Relu,
    /// The gradient passes the gates in `controls`, and is joined by that of each board's means.
    Excitation {
        controls: &'a Tensor,
        grad_means: &'a Tensor,
    },
}

impl Norm {
    pub fn new(gpu: &'static Gpu, inputs: NormInputs) -> Result<Self> {
        let mut norm = Self {
            gpu,
            x: inputs.x.reals(gpu)?,
            means: inputs.running_mean.tensor().clone(),
            variances: inputs.running_variance.tensor().clone(),
            board_sums: None,
            inputs,
        };
        if norm.inputs.groups.uses_own_moments {
            norm.find_moments()?;
        }
        Ok(norm)
    }

    pub fn boards(&self) -> usize {
        self.inputs.x.rows() / SQUARES
    }

    pub fn channels(&self) -> usize {
        self.inputs.x.width()
    }

    fn groups(&self) -> &Segments {
        &self.inputs.groups.groups
    }

    /// (boards, 2 x channels): each board's sums of `x` and of its square, about its group's first square.
    pub fn board_sums(&self) -> Result<Tensor> {
        if let Some(sums) = &self.board_sums {
            return Ok(sums.clone());
        }
        let sums = self.gpu.floats(&[self.boards(), 2 * self.channels()])?;
        let call =
            self.gpu.kernel("board_moments").reads(&self.x).reads(self.groups().on_gpu()?).writes(&sums);
        call.whole(self.groups().count()).for_each_pack(self.boards(), self.channels())?;
        Ok(sums)
    }

    /// Takes each group's own moments, and records the running values' drift from them.
    fn find_moments(&mut self) -> Result<()> {
        let gpu = self.gpu;
        let groups = self.groups().count();
        let channels = self.channels();
        let board_sums = self.board_sums()?;
        let group_sums = gpu.segment_sums(&board_sums, self.groups())?;
        self.board_sums = Some(board_sums);
        self.means = gpu.floats(&[groups, channels])?;
        self.variances = gpu.floats(&[groups, channels])?;
        let drifts = gpu.floats(&[groups, 2 * channels])?;
        let running_mean = self.inputs.running_mean.clone();
        let running_variance = self.inputs.running_variance.clone();
        gpu.kernel("group_moments")
            .reads_part(&self.x, groups * channels)
            .reads(self.groups().on_gpu()?)
            .reads(&group_sums)
            .reads(running_mean.tensor())
            .reads(running_variance.tensor())
            .writes(&self.means)
            .writes(&self.variances)
            .writes(&drifts)
            .for_each_pack(groups, channels)?;
        self.inputs.x.tape().record(move |pass| {
            let mean_drift = pass.parameter_gradient(&running_mean)?;
            let variance_drift = pass.parameter_gradient(&running_variance)?;
            gpu.add_column_sums(&drifts, &[&mean_drift, &variance_drift])
        });
        Ok(())
    }

    /// Begins the call of a kernel whose first parameters are `NORM_PARAMETERS`, and which reads all of `x`.
    pub fn kernel(&self, name: &'static str) -> Result<KernelCall<'static>> {
        self.after_x(self.gpu.kernel(name).reads(&self.x))
    }

    /// The same for one that reads only the first square of each group.
    pub fn kernel_on_pivots(&self, name: &'static str) -> Result<KernelCall<'static>> {
        self.after_x(self.gpu.kernel(name).reads_part(&self.x, self.groups().count() * self.channels()))
    }

    fn after_x(&self, call: KernelCall<'static>) -> Result<KernelCall<'static>> {
        Ok(call
            .reads(self.groups().on_gpu()?)
            .reads(&self.means)
            .reads(&self.variances)
            .reads(self.inputs.gain.tensor())
            .reads(self.inputs.bias.tensor())
            .whole(self.groups().count()))
    }

    /// Passes a gradient on to `x`, the gain and the bias. `board_parts` (boards, 2 x channels) has each
    /// board's part of the gain's gradient and of the bias's.
    pub fn backward(
        &self,
        pass: &mut BackwardPass<'_>,
        grad_y: &Tensor,
        board_parts: &Tensor,
        follower: Follower<'_>,
    ) -> Result<()> {
        let group_parts = self.gpu.segment_sums(board_parts, self.groups())?;
        let grad_gain = pass.parameter_gradient(&self.inputs.gain)?;
        let grad_bias = pass.parameter_gradient(&self.inputs.bias)?;
        self.gpu.add_column_sums(&group_parts, &[&grad_gain, &grad_bias])?;

        let (controls, grad_means) = match follower {
            Follower::Excitation { controls, grad_means } => (Some(controls), Some(grad_means)),
            Follower::Nothing | Follower::Relu => (None, None),
        };
        let grad_x = self.gpu.reals(self.x.dims())?;
        self.kernel("batch_norm_backward")?
            .reads(grad_y)
            .reads(self.inputs.groups.uses_own_moments.then_some(&group_parts))
            .reads(controls)
            .reads(grad_means)
            .writes(&grad_x)
            .flag(matches!(follower, Follower::Relu))
            .for_each_pack(self.boards(), self.channels())?;
        pass.add(&self.inputs.x, grad_x)
    }
}

pub(crate) fn batch_norm(gpu: &'static Gpu, inputs: NormInputs, has_relu: bool) -> Result<Value> {
    let norm = Norm::new(gpu, inputs)?;
    let boards = norm.boards();
    let channels = norm.channels();
    let y = gpu.reals(norm.x.dims())?;
    norm.kernel("batch_norm")?.writes(&y).flag(has_relu).for_each_pack(boards, channels)?;

    let y = norm.inputs.x.tape().output(y, &[&norm.inputs.x, &norm.inputs.gain]);
    Ok(y.with_backward(move |pass, y| {
        let Some(grad_y) = pass.take(y)? else { return Ok(()) };
        let board_parts = gpu.floats(&[boards, 2 * channels])?;
        let call = norm.kernel("batch_norm_sums")?.reads(&grad_y).writes(&board_parts);
        call.flag(has_relu).for_each_pack(boards, channels)?;
        norm.backward(pass, &grad_y, &board_parts, if has_relu { Follower::Relu } else { Follower::Nothing })
    }))
}
