//! The generalised end-to-end loss of Wan et al. (2020), in its softmax form.
//!
//! Each game's vector is scored against each player's centroid as `w cos + b`, where the player's own
//! centroid leaves the game itself out. `b` cancels in the softmax, so it is not a parameter, and `w` is
//! kept positive by using its absolute value.

use candle_core::{DType, Result, Tensor, Var};
use chessprint_store::settings::Reduction;

use crate::{
    Backend,
    check::Op,
    host,
    ops::matmul::Matrix,
    simd::{add_scaled, dot, normalise},
    vectorised,
};

/// The loss of a batch, with its gradients.
pub struct Loss {
    /// Two values: the loss, and the share of games that are nearest to their own player's centroid.
    pub figures: Tensor,
    /// Shaped like the embeddings.
    pub of_embeddings: Tensor,
    /// Shaped like the scale.
    pub of_scale: Tensor,
}

/// `embeddings` is (games x players, width), so that row `i` is by player `i % players`; `scale` is `w`.
pub fn loss(
    embeddings: &Tensor,
    players: usize,
    scale: &Tensor,
    reduction: Reduction,
    backend: Backend,
) -> Result<Loss> {
    let rows = embeddings.dim(0)?;
    if players == 0 || !rows.is_multiple_of(players) || rows / players < 2 {
        candle_core::bail!("{rows} games are not two or more by each of {players} players");
    }
    let weight = match reduction {
        Reduction::Mean => 1.0 / rows as f32,
        Reduction::Sum => 1.0,
    };
    match backend {
        Backend::Fused => host::read([embeddings, scale], |[embeddings, scale]| {
            vectorised!(fused(embeddings, players, scale[0], weight))
        })?,
        Backend::Gpu(gpu) if gpu.trusts(Op::Ge2e) => gpu.ge2e(embeddings, players, scale, weight),
        _ => plain(embeddings, players, scale, weight),
    }
}

#[inline(always)]
fn fused(embeddings: host::View<'_>, players: usize, scale: f32, weight: f32) -> Result<Loss> {
    let (rows, width) = (embeddings.rows(), embeddings.width());
    let span = |row: usize| row * width..(row + 1) * width;
    let mut games = embeddings.to_vec();
    let game_lengths: Vec<_> = games.chunks_exact_mut(width).map(normalise).collect();
    let mut sums = vec![0.0; players * width];
    for (row, game) in games.chunks_exact(width).enumerate() {
        add_scaled(&mut sums[span(row % players)], 1.0, game);
    }
    let mut centroids = sums.clone();
    let centroid_lengths: Vec<_> = centroids.chunks_exact_mut(width).map(normalise).collect();

    // (rows, players): the cosines, which become their own gradients.
    let mut scores = Matrix::new(&games, width).times(Matrix::new(&centroids, width).transposed());
    let (mut of_games, mut of_sums) = (vec![0.0; rows * width], vec![0.0; players * width]);
    let (mut value, mut of_scale, mut right) = (0.0, 0.0, 0);
    let (mut others, mut chances) = (vec![0.0; width], vec![0.0; players]);
    for (row, (game, cosines)) in games.chunks_exact(width).zip(scores.chunks_exact_mut(players)).enumerate()
    {
        let own = row % players;
        others.copy_from_slice(&sums[span(own)]);
        add_scaled(&mut others, -1.0, game);
        let others_length = normalise(&mut others);
        let own_cosine = dot(game, &others);
        cosines[own] = own_cosine;

        let best = cosines.iter().copied().fold(f32::MIN, f32::max);
        chances
            .iter_mut()
            .zip(&*cosines)
            .for_each(|(chance, cosine)| *chance = (scale.abs() * (cosine - best)).exp());
        let total: f32 = chances.iter().sum();
        value += f64::from(total.ln() + scale.abs() * (best - own_cosine));
        right += usize::from(own_cosine >= best);
        for (player, (cosine, chance)) in cosines.iter_mut().zip(&chances).enumerate() {
            let of_score = weight * (chance / total - f32::from(player == own));
            of_scale += f64::from(of_score * *cosine);
            *cosine = of_score * scale.abs();
        }

        // The own cosine reaches the game directly, and the player's other games through their sum.
        let of_own = std::mem::take(&mut cosines[own]);
        add_scaled(&mut of_games[span(row)], of_own, &others);
        for (target, sign) in [(&mut of_sums[span(own)], 1.0), (&mut of_games[span(row)], -1.0)] {
            add_scaled(target, sign * of_own / others_length, game);
            add_scaled(target, -sign * of_own * own_cosine / others_length, &others);
        }
    }

    let of_cosines = Matrix::new(&scores, players);
    add_scaled(&mut of_games, 1.0, &of_cosines.times(Matrix::new(&centroids, width)));
    let mut of_centroids = of_cosines.transposed().times(Matrix::new(&games, width));
    for (player, &length) in centroid_lengths.iter().enumerate() {
        through_normalise(&mut of_centroids[span(player)], &centroids[span(player)], length);
    }
    add_scaled(&mut of_sums, 1.0, &of_centroids);
    for (row, &length) in game_lengths.iter().enumerate() {
        add_scaled(&mut of_games[span(row)], 1.0, &of_sums[span(row % players)]);
        through_normalise(&mut of_games[span(row)], &games[span(row)], length);
    }
    Ok(Loss {
        figures: host::tensor(vec![value as f32 * weight, right as f32 / rows as f32], 2)?,
        of_embeddings: host::tensor(of_games, (rows, width))?,
        of_scale: host::tensor(vec![of_scale as f32 * scale.signum()], 1)?,
    })
}

/// Turns the gradient of a unit vector into that of the vector of `length` that it was made from.
#[inline(always)]
fn through_normalise(gradient: &mut [f32], unit: &[f32], length: f32) {
    let along = dot(gradient, unit);
    gradient
        .iter_mut()
        .zip(unit)
        .for_each(|(gradient, unit)| *gradient = (*gradient - along * unit) / length);
}

fn plain(embeddings: &Tensor, players: usize, scale: &Tensor, weight: f32) -> Result<Loss> {
    let (embeddings, scale) = (Var::from_tensor(&embeddings.detach())?, Var::from_tensor(&scale.detach())?);
    let unit = |vectors: &Tensor| vectors.broadcast_div(&(vectors.sqr()?.sum_keepdim(2)? + 1e-12)?.sqrt()?);
    let games = unit(&embeddings.reshape(((), players, embeddings.dim(1)?))?)?; // (games, players, width)
    let sums = games.sum_keepdim(0)?;
    let own = (&games * unit(&sums.broadcast_sub(&games)?)?)?.sum_keepdim(2)?; // (games, players, 1)
    let all = games.broadcast_matmul(&unit(&sums)?.t()?)?; // (games, players, players)
    let is_own = Tensor::eye(players, DType::F32, games.device())?;
    let cosines = (all.broadcast_mul(&(1.0 - &is_own)?)? + own.broadcast_mul(&is_own)?)?;

    let best = cosines.detach().max_keepdim(2)?;
    let scaled = |cosines: &Tensor| cosines.broadcast_sub(&best)?.broadcast_mul(&scale.abs()?);
    let losses = (scaled(&cosines)?.exp()?.sum_keepdim(2)?.log()? - scaled(&own)?)?;
    let value = (losses.sum_all()? * f64::from(weight))?;
    let mut gradients = value.backward()?;
    let mut gradient = |variable: &Var| {
        gradients.remove(variable).map_or_else(|| variable.zeros_like(), |found| Ok(found.detach()))
    };
    Ok(Loss {
        figures: Tensor::stack(&[&value, &own.ge(&best)?.to_dtype(DType::F32)?.mean_all()?], 0)?.detach(),
        of_embeddings: gradient(&embeddings)?,
        of_scale: gradient(&scale)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, random};

    /// Player A's games point at 0° and 60°, and B's at 90° and 150°, so the centroids are at 30° and
    /// 120°. Each game is 60° from its player's other game, and 120° or 60° from the other centroid.
    /// With w = 10 two games lose ln(1 + exp(-5 - 5)), and two lose ln(1 + exp(5 - 5)).
    #[test]
    fn matches_a_case_worked_by_hand() {
        let polar = [(0.0, 1.0), (90.0, 2.0), (60.0, 0.5), (150.0, 7.0_f32)];
        let values = polar.iter().flat_map(|&(degrees, length)| {
            [f32::to_radians(degrees).cos() * length, f32::to_radians(degrees).sin() * length]
        });
        let (embeddings, scale) =
            (host::tensor(values.collect(), (4, 2)).unwrap(), host::tensor(vec![10.0], 1).unwrap());
        let sum = 2.0 * (-10_f32).exp().ln_1p() + 2.0 * 2_f32.ln();
        for backend in [Backend::Fused, Backend::Plain] {
            for (reduction, expected) in [(Reduction::Sum, sum), (Reduction::Mean, sum / 4.0)] {
                let found = loss(&embeddings, 2, &scale, reduction, backend)
                    .unwrap()
                    .figures
                    .to_vec1::<f32>()
                    .unwrap()[0];
                assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
            }
        }
    }

    #[test]
    fn matches_its_twin() {
        let embeddings = random("embeddings", &[35, 18]);
        for scale in [10.0, -3.0] {
            let scale = host::tensor(vec![scale], 1).unwrap();
            let [fused, plain] = [Backend::Fused, Backend::Plain]
                .map(|backend| loss(&embeddings, 7, &scale, Reduction::Mean, backend).unwrap());
            let [ours, theirs] = [&fused, &plain].map(|loss| loss.figures.to_vec1::<f32>().unwrap());
            assert!((ours[0] - theirs[0]).abs() < 1e-5 && (ours[1] - theirs[1]).abs() < 1e-6);
            assert_close(&fused.of_embeddings, &plain.of_embeddings, "embeddings");
            assert_close(&fused.of_scale, &plain.of_scale, "scale");
        }
    }
}
