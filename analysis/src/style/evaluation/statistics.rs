//! Confidence intervals and equal error rates.

use crate::report::Interval;

/// The normal quantile of a 95% interval.
const Z: f64 = 1.96;

/// How one player's queries fared.
#[derive(Clone, Copy)]
pub struct Tally {
    pub hits: usize,
    pub tries: usize,
}

/// A share, and its 95% interval.
#[derive(Debug, PartialEq)]
pub struct Proportion {
    pub share: f64,
    pub interval: Interval,
}

/// The share of hits over all the players. `None` without any try.
///
/// The interval is Wilson's. One player's tries are not independent, so it uses an effective sample size, which comes
/// from the spread between the players.
pub fn proportion(players: &[Tally]) -> Option<Proportion> {
    let hits: usize = players.iter().map(|player| player.hits).sum();
    let tries: usize = players.iter().map(|player| player.tries).sum();
    if tries == 0 {
        return None;
    }
    let share = hits as f64 / tries as f64;
    let squared_residuals =
        players.iter().map(|player| (player.hits as f64 - share * player.tries as f64).powi(2));
    let variance = squared_residuals.sum::<f64>() / (tries as f64).powi(2);
    // `max` also replaces the NaN that comes of no hits or no misses.
    let effective_tries = (share * (1.0 - share) / variance).max(players.len() as f64).min(tries as f64);
    Some(Proportion { share, interval: wilson_interval(share, effective_tries) })
}

fn wilson_interval(share: f64, tries: f64) -> Interval {
    let centre = share + Z * Z / (2.0 * tries);
    let margin = Z * (share * (1.0 - share) / tries + (Z / (2.0 * tries)).powi(2)).sqrt();
    let scale = 1.0 + Z * Z / tries;
    Interval {
        low: ((centre - margin) / scale).clamp(0.0, share),
        high: ((centre + margin) / scale).clamp(share, 1.0),
    }
}

/// At one threshold.
struct ErrorRates {
    false_rejections: f64,
    false_acceptances: f64,
}

impl ErrorRates {
    fn gap(&self) -> f64 {
        (self.false_rejections - self.false_acceptances).abs()
    }
}

/// The error rate at the threshold that rejects as large a share of the `genuine` scores as it accepts of the
/// `impostor` ones, or as nearly as ties allow. `None` if either is empty.
pub fn equal_error_rate(mut genuine: Vec<f32>, mut impostor: Vec<f32>) -> Option<f64> {
    if genuine.is_empty() || impostor.is_empty() {
        return None;
    }
    genuine.sort_unstable_by(f32::total_cmp);
    impostor.sort_unstable_by(f32::total_cmp);
    let rates = genuine.iter().chain(&impostor).map(|&threshold| ErrorRates {
        false_rejections: share_below(&genuine, threshold),
        false_acceptances: 1.0 - share_below(&impostor, threshold),
    });
    let nearest = rates.min_by(|a, b| a.gap().total_cmp(&b.gap()))?;
    Some((nearest.false_rejections + nearest.false_acceptances) / 2.0)
}

fn share_below(sorted_scores: &[f32], threshold: f32) -> f64 {
    sorted_scores.partition_point(|&score| score < threshold) as f64 / sorted_scores.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In thousandths, for players with `tries` each, of whom some hit every time and the others never.
    fn interval(always: usize, never: usize, tries: usize) -> [f64; 2] {
        let mut players = vec![Tally { hits: tries, tries }; always];
        players.extend(vec![Tally { hits: 0, tries }; never]);
        let Interval { low, high } = proportion(&players).unwrap().interval;
        [low, high].map(|bound| (bound * 1000.0).round())
    }

    #[test]
    fn intervals_are_wilsons_and_count_players_whose_tries_all_agree_once() {
        // 8 of 10 and 0 of 10, as tabulated.
        assert_eq!(interval(8, 2, 1), [490.0, 943.0]);
        assert_eq!(interval(0, 10, 1), [0.0, 278.0]);
        assert_eq!(interval(8, 2, 20), [490.0, 943.0]);
        assert_eq!(proportion(&[]), None);
    }

    #[test]
    fn equal_error_rates() {
        assert_eq!(equal_error_rate(vec![3.0, 4.0], vec![1.0, 2.0]), Some(0.0));
        assert_eq!(equal_error_rate(vec![1.5, 4.0, 5.0, 6.0], vec![0.0, 1.0, 1.2, 3.0]), Some(0.25));
        assert_eq!(equal_error_rate(vec![1.0; 3], vec![1.0; 9]), Some(0.5));
        assert_eq!(equal_error_rate(vec![1.0], Vec::new()), None);
    }
}
