/// The normal quantile of a 95% interval.
const Z: f64 = 1.96;

/// The share of hits and its 95% interval, from each player's hits and tries. `None` without any try.
///
/// It is Wilson's interval. One player's tries are not independent, so they count for only as many as the spread
/// between the players bears out.
pub fn proportion(players: &[(usize, usize)]) -> Option<(f64, [f64; 2])> {
    let (hits, tries) = players.iter().fold((0, 0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
    let share = (tries > 0).then(|| hits as f64 / tries as f64)?;
    let strays = players.iter().map(|&(hits, tries)| (hits as f64 - share * tries as f64).powi(2));
    let variance = strays.sum::<f64>() / (tries as f64).powi(2);
    // `max` also replaces the NaN that comes of no hits or no misses.
    let count = (share * (1.0 - share) / variance).max(players.len() as f64).min(tries as f64);
    let (centre, scale) = (share + Z * Z / (2.0 * count), 1.0 + Z * Z / count);
    let reach = Z * (share * (1.0 - share) / count + (Z / (2.0 * count)).powi(2)).sqrt();
    Some((
        share,
        [((centre - reach) / scale).clamp(0.0, share), ((centre + reach) / scale).clamp(share, 1.0)],
    ))
}

/// The error rate at the threshold that rejects as large a share of `same` as it accepts of `different`, or as
/// nearly as ties allow. `None` if either is empty.
pub fn equal_error_rate(mut same: Vec<f32>, mut different: Vec<f32>) -> Option<f64> {
    same.sort_unstable_by(f32::total_cmp);
    different.sort_unstable_by(f32::total_cmp);
    let below =
        |scores: &[f32], bar: f32| scores.partition_point(|&score| score < bar) as f64 / scores.len() as f64;
    let rates = same.iter().chain(&different).map(|&bar| (below(&same, bar), 1.0 - below(&different, bar)));
    let nearest = rates.min_by(|a, b| (a.0 - a.1).abs().total_cmp(&(b.0 - b.1).abs()))?;
    Some((nearest.0 + nearest.1) / 2.0).filter(|rate| rate.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(players: &[(usize, usize)]) -> [f64; 2] {
        proportion(players).unwrap().1.map(|bound| (bound * 1000.0).round())
    }

    #[test]
    fn intervals_are_wilsons_and_count_players_whose_tries_all_agree_once() {
        // 8 of 10 and 0 of 10, as tabulated.
        assert_eq!(interval(&[[(1, 1); 8].as_slice(), &[(0, 1); 2]].concat()), [490.0, 943.0]);
        assert_eq!(interval(&[(0, 1); 10]), [0.0, 278.0]);
        assert_eq!(interval(&[[(20, 20); 8].as_slice(), &[(0, 20); 2]].concat()), [490.0, 943.0]);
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
