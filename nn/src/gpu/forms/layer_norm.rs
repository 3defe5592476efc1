//! Layer norm, which first adds a residual branch and its bias.

use anyhow::Result;
use candle_core::Tensor;

use crate::{
    Value,
    backward::BackwardPass,
    gpu::{
        Gpu,
        driver::Lanes,
        launch::{BLOCK, WARP},
    },
};

/// About how many packs of a row one thread takes.
const PACKS_PER_THREAD: usize = 4;
/// Going backward, how many times a block takes a row for each of its teams.
const TILES: usize = 4;

/// What is added to a residual stream.
pub(crate) struct Branch {
    pub product: Value,
    pub bias: Option<Value>,
}

pub(crate) struct Output {
    /// `x` plus the branch.
    pub sum: Value,
    pub normalised: Value,
}

/// How threads share the rows.
#[derive(Clone, Copy)]
struct Geometry {
    rows: usize,
    width: usize,
    lanes: Lanes,
    /// Packs in a row.
    packs: usize,
    /// Threads that take one row: a power of two.
    team: usize,
}

impl Geometry {
    fn of(x: &Value) -> Self {
        let width = x.width();
        let lanes = Lanes::for_width(width);
        let packs = width / lanes.count();
        let team = packs.div_ceil(PACKS_PER_THREAD).next_power_of_two().min(WARP);
        Self { rows: x.rows(), width, lanes, packs, team }
    }
}

/// All that the backward step needs.
struct Step {
    gpu: &'static Gpu,
    x: Value,
    branch: Option<Branch>,
    gain: Value,
    bias: Value,
    sum: Value,
    /// (rows, 2): each one's mean, and the inverse of its deviation.
    moments: Tensor,
}

pub(crate) fn layer_norm(
    gpu: &'static Gpu,
    x: &Value,
    branch: Option<Branch>,
    gain: Value,
    bias: Value,
) -> Result<Output> {
    let Geometry { rows, width, lanes, team, .. } = Geometry::of(x);
    let x_reals = x.reals(gpu)?;
    let branch_reals = branch.as_ref().map(|branch| branch.product.reals(gpu)).transpose()?;
    let branch_bias = branch.as_ref().and_then(|branch| branch.bias.as_ref());
    let sum = branch.as_ref().map(|_| gpu.reals(x.dims())).transpose()?;
    let y = gpu.reals(x.dims())?;
    let moments = gpu.floats(&[rows, 2])?;
    gpu.kernel("layer_norm")
        .reads(&x_reals)
        .reads(branch_reals.as_ref())
        .reads(branch_bias.map(Value::tensor))
        .reads(gain.tensor())
        .reads(bias.tensor())
        .writes(sum.as_ref())
        .writes(&y)
        .writes(&moments)
        .whole(rows)
        .whole(width)
        .whole(team)
        .launch(lanes, rows.div_ceil(BLOCK / team), BLOCK)?;

    // Even with no branch the sum is a new value, so that the gradient which passes the norm by is added here.
    let sum = x.tape().output(sum.unwrap_or(x_reals), &[x, &gain]);
    let normalised = x.tape().output(y, &[x, &gain]);
    let step = Step { gpu, x: x.clone(), branch, gain, bias, sum: sum.clone(), moments };
    let normalised = normalised.with_backward(move |pass, y| step.backward(pass, y));
    Ok(Output { sum, normalised })
}

impl Step {
    fn backward(self, pass: &mut BackwardPass<'_>, y: &Value) -> Result<()> {
        let gpu = self.gpu;
        let grad_sum = pass.take(&self.sum)?;
        let grad_y = match (pass.take(y)?, &grad_sum) {
            (Some(grad_y), _) => grad_y,
            (None, Some(_)) => gpu.zeros(y.dims(), gpu.real())?,
            (None, None) => return Ok(()),
        };

        let Geometry { rows, width, lanes, packs, team } = Geometry::of(y);
        // The packs of a row that one block sums down.
        let span = packs.min(BLOCK);
        let row_blocks = rows.div_ceil(TILES * BLOCK / team);
        let partial_sums = gpu.floats(&[row_blocks * (BLOCK / span), 3, width])?;
        let grad_x = gpu.reals(y.dims())?;
        gpu.kernel("layer_norm_backward")
            .reads(self.sum.tensor())
            .reads(&self.moments)
            .reads(self.gain.tensor())
            .reads(&grad_y)
            .reads(grad_sum.as_ref())
            .writes(&grad_x)
            .writes(&partial_sums)
            .whole(rows)
            .whole(width)
            .whole(team)
            .whole(TILES)
            .whole(span)
            .launch(lanes, row_blocks * packs.div_ceil(span), BLOCK)?;

        let mut targets = vec![pass.parameter_gradient(&self.gain)?, pass.parameter_gradient(&self.bias)?];
        if let Some(Branch { product, bias }) = &self.branch {
            pass.add(product, grad_x.clone())?;
            if let Some(bias) = bias {
                targets.push(pass.parameter_gradient(bias)?);
            }
        }
        gpu.add_column_sums_of_parts(&partial_sums, 3, &targets.iter().collect::<Vec<_>>())?;
        pass.add(&self.x, grad_x)
    }
}
