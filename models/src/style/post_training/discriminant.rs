//! Linear discriminant analysis (LDA): the directions in which players differ most, relative to how much one player's
//! games differ.

use chessprint_store::Array;
use nalgebra::DMatrix;

/// A feature is used only if it occurs in so many games. The variance of a rarer one cannot be estimated.
const MIN_GAMES: u32 = 50;
/// How far the within-player covariance is moved toward a diagonal one.
const SHRINKAGE: f64 = 0.5;
/// In that one, a feature's variance is raised by this share of the mean, lest a rare feature seem the steadiest.
const VARIANCE_FLOOR: f64 = 0.3;
/// A direction is weighted by how reliable a mean of so many games is along it.
const TYPICAL_GAMES: f64 = 30.0;
/// Of subspace iteration, which finds the best directions far sooner than a whole eigendecomposition.
const ITERATIONS: usize = 5;
/// It carries so many more directions than are wanted, for the last of those to converge.
const SPARE_DIRECTIONS: usize = 16;

/// One value of a sparse vector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Feature {
    pub index: usize,
    pub value: f32,
}

/// How the variation within a player is estimated.
#[derive(Clone, Copy, Default)]
pub struct NoiseModel {
    /// This share of it is how their earlier games differ from their later ones, and the rest how single games differ.
    pub drift_share: f64,
    /// It is shrunk toward each feature's variance to this power, so at 0 toward the identity.
    pub variance_power: f64,
}

/// The sums that an LDA is fitted from.
pub struct Moments {
    features: usize,
    noise: NoiseModel,
    /// For each feature, the games in which it occurs.
    occurrences: Vec<u32>,
    /// (features, features): the sum of the games' outer products, on and above the diagonal.
    products: Vec<f64>,
    players: Vec<PlayerSum>,
}

struct PlayerSum {
    games: usize,
    features: Vec<f32>,
    /// Empty unless the noise model needs it.
    drift: Vec<f32>,
}

/// Both are per game, and over the features that are used.
struct Covariances {
    /// (features, features), after shrinkage.
    within: DMatrix<f64>,
    /// (players, features). Its transpose times itself is the covariance between players.
    between_root: DMatrix<f64>,
}

impl Moments {
    /// For vectors of this length.
    pub fn new(features: usize, noise: NoiseModel) -> Self {
        Self {
            features,
            noise,
            occurrences: vec![0; features],
            products: vec![0.0; features * features],
            players: Vec::new(),
        }
    }

    /// Adds one player's games, oldest first, each with its features by rising index.
    pub fn add_player(&mut self, games: &[&[Feature]]) {
        if games.is_empty() {
            return;
        }
        let mut sum = vec![0.0; self.features];
        for game in games {
            for (at, first) in game.iter().enumerate() {
                self.occurrences[first.index] += 1;
                sum[first.index] += first.value;
                let row = &mut self.products[first.index * self.features..][..self.features];
                for second in &game[at..] {
                    row[second.index] += f64::from(first.value * second.value);
                }
            }
        }
        let drift = if self.noise.drift_share > 0.0 { self.drift(games) } else { Vec::new() };
        self.players.push(PlayerSum { games: games.len(), features: sum, drift });
    }

    /// The earlier half of the games less the later, scaled to vary as one game does if the player never changes.
    fn drift(&self, games: &[&[Feature]]) -> Vec<f32> {
        let mut drift = vec![0.0; self.features];
        let half = games.len() / 2;
        for (sign, games) in [(1.0, &games[..half]), (-1.0, &games[games.len() - half..])] {
            for feature in games.iter().copied().flatten() {
                drift[feature.index] += sign * feature.value / (2.0 * half as f32).sqrt();
            }
        }
        drift
    }

    /// The projection onto at most `width` directions, best first: (features, directions). `None` if there are too few
    /// players or games for any.
    pub fn fit(&self, width: usize) -> Option<Array> {
        let used: Vec<_> = (0..self.features).filter(|&index| self.occurrences[index] >= MIN_GAMES).collect();
        let rank = used.len().min(self.players.len().saturating_sub(1));
        let width = width.min(rank);
        if width == 0 {
            return None;
        }
        let directions = self.covariances(&used).discriminants(rank.min(width + SPARE_DIRECTIONS))?;
        let mut values = vec![0.0; self.features * width];
        for (row, &index) in used.iter().enumerate() {
            for column in 0..width {
                values[index * width + column] = directions[(row, column)] as f32;
            }
        }
        Some(Array { shape: vec![self.features, width], values })
    }

    fn covariances(&self, used: &[usize]) -> Covariances {
        let noise = self.noise;
        let games = self.players.iter().map(|player| player.games).sum::<usize>() as f64;
        let root_shares: Vec<_> =
            self.players.iter().map(|player| (player.games as f64 / games).sqrt()).collect();
        // Each player's mean, times the root of their share of the games.
        let mut means = DMatrix::from_fn(self.players.len(), used.len(), |row, column| {
            let PlayerSum { games, features, .. } = &self.players[row];
            root_shares[row] * f64::from(features[used[column]]) / *games as f64
        });

        let mut within = DMatrix::from_fn(used.len(), used.len(), |row, column| {
            self.products[used[row.min(column)] * self.features + used[row.max(column)]] / games
        });
        within.gemm(-1.0, &means.transpose(), &means, 1.0);
        if noise.drift_share > 0.0 {
            let drifts = DMatrix::from_fn(self.players.len(), used.len(), |row, column| {
                f64::from(self.players[row].drift[used[column]])
            });
            let weight = noise.drift_share / self.players.len() as f64;
            within.gemm(weight, &drifts.transpose(), &drifts, 1.0 - noise.drift_share);
        }
        shrink(&mut within, noise.variance_power);

        let root_shares = DMatrix::from_vec(self.players.len(), 1, root_shares);
        let overall_mean = root_shares.transpose() * &means;
        means -= root_shares * overall_mean;
        Covariances { within, between_root: means }
    }
}

fn shrink(covariance: &mut DMatrix<f64>, variance_power: f64) {
    let variances = covariance.diagonal();
    let floor = VARIANCE_FLOOR * variances.mean();
    let mut target = variances.map(|variance| (variance + floor).powf(variance_power));
    target *= variances.component_div(&target).mean();
    *covariance *= 1.0 - SHRINKAGE;
    covariance.set_diagonal(&(covariance.diagonal() + SHRINKAGE * target));
}

impl Covariances {
    /// (features, count), best first. `None` if a player's games do not vary at all.
    fn discriminants(&self, count: usize) -> Option<DMatrix<f64>> {
        let Self { within, between_root } = self;
        let cholesky = within.clone().cholesky()?;
        let between_root_transposed = between_root.transpose();
        let mut basis = between_root_transposed.columns(0, count).into_owned();
        for _ in 0..ITERATIONS {
            basis = cholesky.solve(&(&between_root_transposed * (between_root * basis))).qr().q();
        }

        // In a basis along which a player's games vary equally, the discriminants are the players' principal axes.
        let within_basis = (basis.transpose() * within * &basis).cholesky()?;
        let whitened = within_basis.l().solve_lower_triangular(&basis.transpose())?.transpose();
        let axes = (between_root * &whitened).try_svd(false, true, f64::EPSILON, 100 * count)?;
        let mut directions = whitened * axes.v_t?.transpose();
        for (mut direction, deviation) in directions.column_iter_mut().zip(&axes.singular_values) {
            let variance = deviation.powi(2);
            direction *= (variance / (variance + TYPICAL_GAMES.recip())).sqrt();
        }
        Some(directions)
    }
}

#[cfg(test)]
mod tests {
    use chessprint_store::Seed;
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::*;

    const FEATURES: usize = 40;

    /// Each game has noise in every feature but the last, and far more in the first. A player moves the first two
    /// features, and only the first player's first game has the last.
    fn moments(players: usize) -> Moments {
        let mut rng = Seed(0).rng();
        let mut normal = || rng.sample::<f32, _>(StandardNormal);
        let mut moments = Moments::new(FEATURES, NoiseModel::default());
        for player in 0..players {
            let habits = [normal(), normal()];
            let mut games = Vec::new();
            for _ in 0..100 {
                let mut game: Vec<_> =
                    (0..FEATURES - 1).map(|index| Feature { index, value: normal() }).collect();
                game[0].value = 4.0 * game[0].value + habits[0];
                game[1].value += habits[1];
                games.push(game);
            }
            if player == 0 {
                games[0].push(Feature { index: FEATURES - 1, value: 1000.0 });
            }
            moments.add_player(&games.iter().map(Vec::as_slice).collect::<Vec<_>>());
        }
        moments
    }

    #[test]
    fn the_steadiest_difference_between_players_comes_first() {
        let Array { shape, values } = moments(200).fit(2).unwrap();
        assert_eq!(shape, [FEATURES, 2]);
        let (weights, _) = values.as_chunks::<2>();
        for (direction, feature) in [(0, 1), (1, 0)] {
            let squares: f32 = weights.iter().map(|row| row[direction].powi(2)).sum();
            assert!(weights[feature][direction].powi(2) > 0.8 * squares, "{weights:?}");
        }
        assert_eq!(weights[FEATURES - 1], [0.0, 0.0], "one game has it");
    }

    /// Players differ a little and for good in feature 0. In feature 1 they differ more, but change halfway.
    fn best_of_lasting_and_passing(drift_share: f64) -> usize {
        let mut rng = Seed(0).rng();
        let mut normal = || rng.sample::<f32, _>(StandardNormal);
        let mut moments = Moments::new(2, NoiseModel { drift_share, variance_power: 1.0 });
        for _ in 0..200 {
            let lasting = 0.2 * normal();
            let mut games = Vec::new();
            for passing in [0.6 * normal(), 0.6 * normal()] {
                for _ in 0..200 {
                    let values = [lasting + normal(), passing + normal()];
                    games.push([0, 1].map(|index| Feature { index, value: values[index] }));
                }
            }
            moments.add_player(&games.iter().map(|game| &game[..]).collect::<Vec<_>>());
        }
        let weights = moments.fit(1).unwrap().values;
        usize::from(weights[1].abs() > weights[0].abs())
    }

    #[test]
    fn a_difference_that_does_not_last_counts_for_less() {
        assert_eq!(best_of_lasting_and_passing(0.0), 1);
        assert_eq!(best_of_lasting_and_passing(0.5), 0);
    }

    #[test]
    fn there_are_fewer_directions_than_players() {
        assert_eq!(moments(4).fit(10).unwrap().shape, [FEATURES, 3]);
        assert!(moments(1).fit(10).is_none());
        assert!(moments(0).fit(10).is_none());
    }

    #[test]
    fn games_that_are_all_the_same_give_no_direction() {
        let game = [Feature { index: 0, value: 1.0 }];
        for variance_power in [0.0, 0.5] {
            let mut moments = Moments::new(1, NoiseModel { drift_share: 0.2, variance_power });
            for _ in 0..4 {
                moments.add_player(&[&game[..]; 64]);
            }
            assert!(moments.fit(1).is_none());
        }
    }
}
