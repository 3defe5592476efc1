//! The generalised end-to-end loss of Wan et al. (2020), in its softmax form.
//!
//! Each game's vector is scored against each player's centroid as `w cos + b`, where the player's own
//! centroid leaves the game itself out. `b` cancels in the softmax, so it is not a parameter, and `w` is
//! kept positive by using its absolute value.

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Tensor, Var};
use chessprint_config::Reduction;

use crate::{Backend, OpKind, cpu, gpu::forms, host};

/// The loss of a batch, with its gradients.
pub struct Loss {
    /// Two values: the loss, and the share of games that are nearest to their own player's centroid.
    pub figures: Tensor,
    /// Shaped like the embeddings.
    pub grad_embeddings: Tensor,
    /// Shaped like the scale.
    pub grad_scale: Tensor,
}

/// `embeddings` is (games x players, width) in f32, so that row `i` is by player `i % players`. `scale` is `w`.
pub fn loss(
    embeddings: &Tensor,
    players: usize,
    scale: &Tensor,
    reduction: Reduction,
    backend: Backend,
) -> Result<Loss> {
    let rows = embeddings.dim(0)?;
    ensure!(
        players > 0 && rows.is_multiple_of(players) && rows / players >= 2,
        "{rows} games are not two or more by each of {players} players"
    );
    // The weight of each game's loss.
    let weight = match reduction {
        Reduction::Mean => 1.0 / rows as f32,
        Reduction::Sum => 1.0,
    };
    if let Some(gpu) = backend.kernels_for(OpKind::Ge2e) {
        return forms::ge2e(gpu, embeddings, players, scale, weight);
    }
    if let Backend::Cpu = backend {
        let loss = host::read([embeddings, scale], |[embeddings, scale]| {
            cpu::ge2e::loss(embeddings, players, scale[0], weight)
        })?;
        return Ok(loss?);
    }
    reference(embeddings, players, scale, weight)
}

/// Scales the last of three dimensions to unit length.
fn unit(vectors: &Tensor) -> candle_core::Result<Tensor> {
    vectors.broadcast_div(&(vectors.sqr()?.sum_keepdim(2)? + 1e-12)?.sqrt()?)
}

fn reference(embeddings: &Tensor, players: usize, scale: &Tensor, weight: f32) -> Result<Loss> {
    let embeddings = Var::from_tensor(embeddings)?;
    let scale = Var::from_tensor(scale)?;
    let games = unit(&embeddings.reshape(((), players, embeddings.dim(1)?))?)?; // (games, players, width)
    let sums = games.sum_keepdim(0)?;
    let with_own = (&games * unit(&sums.broadcast_sub(&games)?)?)?.sum_keepdim(2)?; // (games, players, 1)
    let with_all = games.broadcast_matmul(&unit(&sums)?.t()?)?; // (games, players, players)
    let is_own = Tensor::eye(players, DType::F32, games.device())?;
    let cosines = (with_all.broadcast_mul(&(1.0 - &is_own)?)? + with_own.broadcast_mul(&is_own)?)?;

    let log_chances = candle_nn::ops::log_softmax(&cosines.broadcast_mul(&scale.abs()?)?, 2)?;
    let loss = (log_chances.broadcast_mul(&is_own)?.sum_all()? * -f64::from(weight))?;
    let accuracy = with_own.ge(&cosines.max_keepdim(2)?)?.to_dtype(DType::F32)?.mean_all()?;
    let gradients = loss.backward()?;
    Ok(Loss {
        figures: Tensor::stack(&[loss, accuracy], 0)?.detach(),
        grad_embeddings: gradients.get(&embeddings).context("no gradient reached the embeddings")?.detach(),
        grad_scale: gradients.get(&scale).context("no gradient reached the scale")?.detach(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Player A's games point at 0° and 60°, and B's at 90° and 150°, so the centroids are at 30° and
    /// 120°. Each game is 60° from its player's other game, and 120° or 60° from the other centroid.
    /// With w = 10 two games lose ln(1 + exp(-5 - 5)), and two lose ln(1 + exp(5 - 5)).
    #[test]
    fn matches_a_case_worked_by_hand() {
        let mut values = Vec::new();
        for (degrees, length) in [(0.0, 1.0), (90.0, 2.0), (60.0, 0.5), (150.0, 7.0)] {
            let angle = f32::to_radians(degrees);
            values.extend([angle.cos() * length, angle.sin() * length]);
        }
        let embeddings = host::tensor(values, (4, 2)).unwrap();
        let scale = host::tensor(vec![10.0], 1).unwrap();
        let sum = 2.0 * (-10_f32).exp().ln_1p() + 2.0 * 2_f32.ln();
        for backend in [Backend::Cpu, Backend::Reference] {
            for (reduction, expected) in [(Reduction::Sum, sum), (Reduction::Mean, sum / 4.0)] {
                let figures = loss(&embeddings, 2, &scale, reduction, backend).unwrap().figures;
                let found = backend.read(&figures).unwrap()[0];
                assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
            }
        }
    }
}
