//! From forecasts to the rows of a report.

use chessprint_models::outcome::OutcomeProbabilities;

use crate::report::{
    EvaluationInfo, Plot, PlotSeries, Point,
    outcome::{AccuracyRow, ConfusionRow, OutcomeReport, Protocol, ReliabilityRow, ResultClass},
};

/// Of a reliability diagram.
const BINS: usize = 10;
/// A bin with fewer forecasts is not plotted.
const MIN_PLOTTED_GAMES: usize = 30;
/// Keeps the log loss finite.
const MIN_PROBABILITY: f32 = 1e-6;

/// What the model and the baselines forecast for one game at one cut.
#[derive(Clone, Copy)]
pub struct Forecast {
    pub model: OutcomeProbabilities,
    pub ratings: OutcomeProbabilities,
    pub majority: OutcomeProbabilities,
    /// The true class.
    pub result: usize,
    /// Whether the game goes on after the cut.
    pub is_running: bool,
}

/// Picks the model's or a baseline's probabilities.
type Forecaster = fn(&Forecast) -> OutcomeProbabilities;

/// `forecasts` is by game, then cut.
pub fn report(info: EvaluationInfo, cuts: &[usize], forecasts: &[Forecast]) -> OutcomeReport {
    let mut report = OutcomeReport { info, ..OutcomeReport::default() };
    for protocol in [Protocol::Running, Protocol::Paper] {
        let samples = samples(protocol, cuts, forecasts);
        for sample in &samples {
            report.accuracy.push(sample.accuracy_row());
            report.reliability.extend(sample.reliability_rows());
            report.confusion.extend(sample.confusion_rows());
        }
        if !samples.is_empty() {
            report.plots.push(Plot {
                title: format!("Right ({})", protocol.describe()),
                x_label: "chance given",
                is_x_share: true,
                series: samples.iter().map(Sample::reliability_series).collect(),
            });
        }
    }
    report
}

/// One for each cut at which the protocol counts any game.
fn samples(protocol: Protocol, cuts: &[usize], forecasts: &[Forecast]) -> Vec<Sample> {
    let mut samples = Vec::new();
    for (index, &plies) in cuts.iter().enumerate() {
        let at_cut = forecasts.iter().skip(index).step_by(cuts.len()).copied();
        let counted: Vec<_> = match protocol {
            Protocol::Running => at_cut.filter(|forecast| forecast.is_running).collect(),
            Protocol::Paper => at_cut.collect(),
        };
        if !counted.is_empty() {
            samples.push(Sample { protocol, plies, forecasts: counted });
        }
    }
    samples
}

/// The likeliest class, and of equals the first.
fn argmax(probabilities: OutcomeProbabilities) -> usize {
    let mut best = 0;
    for (class, &probability) in probabilities.iter().enumerate() {
        if probability > probabilities[best] {
            best = class;
        }
    }
    best
}

/// The forecasts that one protocol counts at one cut.
struct Sample {
    protocol: Protocol,
    plies: usize,
    forecasts: Vec<Forecast>,
}

#[derive(Clone, Copy, Default)]
struct BinSums {
    games: usize,
    probability: f64,
    right: f64,
}

impl Sample {
    fn accuracy_row(&self) -> AccuracyRow {
        AccuracyRow {
            protocol: self.protocol,
            plies: self.plies,
            games: self.forecasts.len(),
            accuracy: self.accuracy(|forecast| forecast.model),
            log_loss: self.log_loss(|forecast| forecast.model),
            calibration_error: self.calibration_error(),
            ratings_accuracy: self.accuracy(|forecast| forecast.ratings),
            ratings_log_loss: self.log_loss(|forecast| forecast.ratings),
            majority_accuracy: self.accuracy(|forecast| forecast.majority),
        }
    }

    fn mean(&self, value: impl Fn(&Forecast) -> f64) -> f64 {
        self.forecasts.iter().map(value).sum::<f64>() / self.forecasts.len() as f64
    }

    fn accuracy(&self, forecaster: Forecaster) -> f64 {
        self.mean(|forecast| f64::from(argmax(forecaster(forecast)) == forecast.result))
    }

    fn log_loss(&self, forecaster: Forecaster) -> f64 {
        self.mean(|forecast| -f64::from(forecaster(forecast)[forecast.result].max(MIN_PROBABILITY)).ln())
    }

    fn calibration_error(&self) -> f64 {
        let bins = self.reliability_rows();
        let errors = bins.iter().map(|bin| bin.games as f64 * (bin.probability - bin.right).abs());
        errors.sum::<f64>() / self.forecasts.len() as f64
    }

    /// Bins the model's forecasts by the probability of their likeliest result. Empty bins are left out.
    fn reliability_rows(&self) -> Vec<ReliabilityRow> {
        let mut bins = [BinSums::default(); BINS];
        for forecast in &self.forecasts {
            let predicted = argmax(forecast.model);
            let probability = f64::from(forecast.model[predicted]);
            let bin = &mut bins[((probability * BINS as f64) as usize).min(BINS - 1)];
            bin.games += 1;
            bin.probability += probability;
            bin.right += f64::from(predicted == forecast.result);
        }
        let rows = bins.iter().filter(|bin| bin.games > 0).map(|bin| ReliabilityRow {
            protocol: self.protocol,
            plies: self.plies,
            games: bin.games,
            probability: bin.probability / bin.games as f64,
            right: bin.right / bin.games as f64,
        });
        rows.collect()
    }

    fn reliability_series(&self) -> PlotSeries {
        let plotted = self.reliability_rows().into_iter().filter(|bin| bin.games >= MIN_PLOTTED_GAMES);
        PlotSeries {
            name: format!("ply {}", self.plies),
            points: plotted.map(|bin| Point { x: bin.probability, y: bin.right }).collect(),
        }
    }

    fn confusion_rows(&self) -> [ConfusionRow; 3] {
        [ResultClass::White, ResultClass::Draw, ResultClass::Black].map(|result| ConfusionRow {
            protocol: self.protocol,
            plies: self.plies,
            result,
            white: self.count(result, ResultClass::White),
            draw: self.count(result, ResultClass::Draw),
            black: self.count(result, ResultClass::Black),
        })
    }

    /// The games with this result for which the model predicted that one.
    fn count(&self, result: ResultClass, predicted: ResultClass) -> usize {
        let games = self.forecasts.iter().filter(|forecast| forecast.result == result as usize);
        games.filter(|forecast| argmax(forecast.model) == predicted as usize).count()
    }
}
