//! Forecasts of games that were not trained on, by the paper's protocol and on games that are still running.

use anyhow::{Result, ensure};
use chessprint_config::{Evaluate, Train};
use chessprint_dataset::Dataset;
use chessprint_games::{ClockDetail, Side, Windows};
use chessprint_models::outcome::{OutcomeInput, OutcomeModel, OutcomeProbabilities};
use chessprint_telemetry::{Progress, Unit};
use foldhash::HashSet;
use serde_json::json;

use super::{Split, baseline::Baseline};
use crate::findings::{
    Findings, Plot, Table,
    Unit::{Decimal, Percent, Plain},
    percent,
};

/// Games that are forecast at once.
const BLOCK: usize = 1024;
const BINS: usize = 10;
/// A bin with fewer forecasts is not drawn.
const FEWEST_DRAWN: usize = 30;
const CLASSES: [&str; 3] = ["white", "draw", "black"];

/// An outcome model, and what it is measured on.
pub struct Evaluator<'a> {
    /// What is measured.
    pub model: &'a OutcomeModel,
    /// What it was trained on, and the baselines are fitted on.
    pub own: &'a Dataset,
    /// Whose games are forecast, but for those that training saw.
    pub dataset: &'a Dataset,
    /// The run's own, which say what it was trained on.
    pub train: &'a Train,
    /// How much is measured.
    pub evaluate: &'a Evaluate,
}

/// One game at one cut.
#[derive(Clone, Copy)]
struct Forecast {
    /// The model's, by ratings alone, and the majority's.
    chances: [OutcomeProbabilities; 3],
    result: usize,
    is_running: bool,
}

/// The forecasts at one cut that one protocol counts.
struct Sample {
    plies: usize,
    protocol: &'static str,
    forecasts: Vec<Forecast>,
}

fn guess(chances: OutcomeProbabilities) -> usize {
    (0..3).fold(0, |best, class| if chances[class] > chances[best] { class } else { best })
}

impl Sample {
    fn mean(&self, value: impl Fn(&Forecast) -> f64) -> f64 {
        self.forecasts.iter().map(value).sum::<f64>() / self.forecasts.len() as f64
    }

    fn accuracy(&self, method: usize) -> f64 {
        self.mean(|one| (guess(one.chances[method]) == one.result).into())
    }

    fn log_loss(&self, method: usize) -> f64 {
        self.mean(|one| -f64::from(one.chances[method][one.result].max(1e-6)).ln())
    }

    /// By the chance of the model's guess: how many there are, their mean chance, and the share that were right.
    fn bins(&self) -> impl Iterator<Item = (usize, [f64; 2])> {
        let mut bins = [(0, [0.0; 2]); BINS];
        for &Forecast { chances: [chances, ..], result, .. } in &self.forecasts {
            let chance = f64::from(chances[guess(chances)]);
            let (count, sums) = &mut bins[((chance * BINS as f64) as usize).min(BINS - 1)];
            (*count, *sums) = (*count + 1, [sums[0] + chance, sums[1] + f64::from(guess(chances) == result)]);
        }
        bins.into_iter()
            .filter(|bin| bin.0 > 0)
            .map(|(count, sums)| (count, sums.map(|sum| sum / count as f64)))
    }

    fn calibration_error(&self) -> f64 {
        self.bins().map(|(count, [chance, right])| count as f64 * (chance - right).abs()).sum::<f64>()
            / self.forecasts.len() as f64
    }
}

impl Evaluator<'_> {
    /// At `evaluate.plies`, or for the paper's networks at their own length.
    #[tracing::instrument(name = "evaluate", level = "debug", skip_all)]
    pub fn run(&self) -> Result<Findings> {
        let split = Split::of(self.own, self.train)?;
        let (baseline, games) = (Baseline::fit(&split.headers(self.own)?), self.games(split)?);
        ensure!(
            !games.is_empty(),
            "no game with a result was kept out of training: name another dataset with --data"
        );
        let cuts = self.model.fixed_plies().map_or_else(|| self.evaluate.plies.clone(), |plies| vec![plies]);
        let (progress, mut all) =
            (Progress::new("forecast", Unit::Items("games"), 0, games.len() as u64), Vec::new());
        for block in games.chunks(BLOCK) {
            all.extend(self.forecast(block, &cuts, &baseline)?);
            progress.advance(block.len() as u64)?;
        }
        let sample = |(at, protocol): (usize, &'static str)| {
            let forecasts =
                all.iter().skip(at).step_by(cuts.len()).filter(|one| one.is_running || protocol == "paper");
            Sample { plies: cuts[at], protocol, forecasts: forecasts.copied().collect() }
        };
        let samples = ["running", "paper"]
            .into_iter()
            .flat_map(|protocol| (0..cuts.len()).map(move |at| (at, protocol)));
        let samples: Vec<_> = samples.map(sample).filter(|sample| !sample.forecasts.is_empty()).collect();

        let running = samples.iter().filter(|sample| sample.protocol == "running");
        let said: Vec<_> = running
            .map(|one| {
                format!(
                    "{} at ply {} (ratings alone {})",
                    percent(one.accuracy(0)),
                    one.plies,
                    percent(one.accuracy(1))
                )
            })
            .collect();
        Ok(Findings {
            headline: match said.is_empty() {
                true => "No game was still running at the cut.".into(),
                false => {
                    format!("Of games that are still running, the forecast gets right {}.", said.join(", "))
                }
            },
            key_figures: samples
                .iter()
                .map(|one| (format!("right at ply {} ({})", one.plies, one.protocol), one.accuracy(0)))
                .collect(),
            tables: vec![accuracy(&samples), reliability(&samples), confusion(&samples)],
            ..Findings::on("Forecasting outcomes", self.model.step, self.dataset)
        })
    }

    fn games(&self, split: Split) -> Result<Vec<u32>> {
        let mut games = split.test;
        if self.dataset.fingerprint() != self.own.fingerprint() {
            let seen =
                split.training.iter().chain(&split.validation).map(|&game| Ok(self.own.stamp(game)?.0));
            let (seen, other) = (seen.collect::<Result<HashSet<_>>>()?, Split::all(self.dataset)?);
            games = other
                .into_iter()
                .filter(|&game| self.dataset.stamp(game).is_ok_and(|stamp| !seen.contains(&stamp.0)))
                .collect();
        }
        games.truncate(self.evaluate.games);
        Ok(games)
    }

    /// Each game at each cut, or at its end if that comes first.
    fn forecast(&self, games: &[u32], cuts: &[usize], baseline: &Baseline) -> Result<Vec<Forecast>> {
        let (mut windows, longest) = (Windows::default(), cuts.iter().copied().max().unwrap_or(0));
        for &game in games {
            windows.push_plies(
                &self.dataset.game_at(game)?,
                self.dataset.header(game)?,
                0..longest + 2,
                ClockDetail::Fine,
            )?;
        }
        let cases = windows.iter().zip(windows.headers()).map(|(plies, &header)| {
            let names = header
                .players
                .map(|player| self.dataset.player(player as usize).map_or("?", |player| player.name));
            let cuts = cuts.iter().map(|&cut| cut.min(plies.len() - 1)).collect();
            OutcomeInput {
                plies,
                cuts,
                header,
                context: self.model.vocabulary.context(&header, names),
                noise: None,
            }
        });
        let cases: Vec<_> = cases.collect();
        let each_cut = cases.iter().flat_map(|case| cuts.iter().map(move |&cut| (case, cut)));
        let forecast = |((case, cut), chances): ((&OutcomeInput<'_>, usize), _)| Forecast {
            chances: [chances, baseline.by_ratings(&case.header), baseline.shares],
            result: case.header.class_for(Side::White).unwrap_or(1) as usize,
            is_running: case.plies.len() > cut + 1,
        };
        Ok(each_cut.zip(self.model.forecast(&cases)?).map(forecast).collect())
    }
}

fn accuracy(samples: &[Sample]) -> Table {
    let mut table = Table::new(
        "accuracy",
        "Results forecast",
        "The paper's protocol counts every game, those that are over by the cut too, which flatters: a finished game shows how it \
         ended. The baselines are a logistic regression on the ratings, and always naming the commonest result.",
        &[
            ("protocol", "Games", Plain),
            ("plies", "Ply", Plain),
            ("games", "Count", Plain),
            ("accuracy", "Right", Percent),
            ("log_loss", "Log loss", Decimal),
            ("calibration_error", "Calibration error", Decimal),
            ("ratings_accuracy", "By ratings", Percent),
            ("ratings_log_loss", "Log loss", Decimal),
            ("majority_accuracy", "By majority", Percent),
        ],
    );
    for one in samples {
        let [model, ratings, majority] = [0, 1, 2].map(|method| one.accuracy(method));
        table.push(json!([
            one.protocol,
            one.plies,
            one.forecasts.len(),
            model,
            one.log_loss(0),
            one.calibration_error(),
            ratings,
            one.log_loss(1),
            majority
        ]));
    }
    table
}

fn reliability(samples: &[Sample]) -> Table {
    let mut table = Table::new(
        "reliability",
        "Are the chances honest?",
        "Forecasts are grouped by the chance that they give their likeliest result. The calibration error above is the mean \
         distance from the diagonal.",
        &[
            ("protocol", "Games", Plain),
            ("plies", "Ply", Plain),
            ("games", "Count", Plain),
            ("chance", "Chance", Percent),
            ("right", "Right", Percent),
        ],
    );
    for one in samples {
        one.bins().for_each(|(count, [chance, right])| {
            table.push(json!([one.protocol, one.plies, count, chance, right]))
        });
    }
    let series = |one: &Sample| {
        (
            format!("ply {}", one.plies),
            one.bins().filter(|bin| bin.0 >= FEWEST_DRAWN).map(|bin| bin.1).collect(),
        )
    };
    table.plots.extend(samples.chunk_by(|a, b| a.protocol == b.protocol).map(|samples| Plot {
        title: format!("Right ({})", samples[0].protocol),
        across: "chance given".into(),
        is_square: true,
        series: samples.iter().map(series).collect(),
    }));
    Table { is_detail: true, ..table }
}

fn confusion(samples: &[Sample]) -> Table {
    let mut table = Table::new(
        "confusion",
        "What is mistaken for what",
        "Each row has the games with one result, by what was forecast.",
        &[
            ("protocol", "Games", Plain),
            ("plies", "Ply", Plain),
            ("result", "Result", Plain),
            ("white", "White", Plain),
            ("draw", "Draw", Plain),
            ("black", "Black", Plain),
        ],
    );
    for (one, result) in samples.iter().flat_map(|one| [0, 1, 2].map(|result| (one, result))) {
        let count = |said| {
            one.forecasts.iter().filter(|one| one.result == result && guess(one.chances[0]) == said).count()
        };
        table.push(json!([one.protocol, one.plies, CLASSES[result], count(0), count(1), count(2)]));
    }
    Table { is_detail: true, ..table }
}
