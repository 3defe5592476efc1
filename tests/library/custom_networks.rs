#[path = "../../examples/candle_network.rs"]
#[allow(dead_code, reason = "its `main` is not called here")]
mod example;

use chessprint::{
    EnrollRequest, Error, EvaluateRequest, GameBatch, Options, Scores, StyleNetwork, Task,
    candle_core::{Result, Tensor},
    candle_nn::{self as nn, Module, ModuleT, VarBuilder},
};
use chessprint_store::SavedModel;

use self::example::{BagOfMoves, MarginPrototypes};
use crate::support::{Project, tiny};

fn with_example(options: Options) -> Options {
    options.network::<BagOfMoves>().loss::<MarginPrototypes>()
}

#[test]
fn the_example_learns_the_simulated_players() {
    let project = Project::new();
    let scores = example::demo(&project.path("demo"), with_example(Options::new())).unwrap();
    let Scores::Style { is_held_out, candidates, p_at_1, .. } = scores else { panic!("{scores:?}") };
    assert!(is_held_out);
    assert_eq!(candidates, 200);
    assert!(p_at_1 > 0.5, "{p_at_1}");

    // Whitening alone makes much of random weights, so the network's own accuracy is looked at too.
    let steps = chessprint_store::Run::open(&project.path("demo/run")).unwrap().metrics();
    let steps = chessprint_store::MetricsLog::read(&steps).unwrap();
    let [first, last] =
        [&steps[..10], &steps[90..]].map(|steps| steps.iter().map(|step| step.accuracy).sum::<f32>());
    assert!(last > 2.0 * first, "{first} and then {last}");
}

#[test]
fn the_example_gives_one_model_on_one_worker_on_two_and_after_a_resume() {
    let project = Project::new();
    let train = |run: &str, steps, workers| {
        let options =
            with_example(tiny(steps)).set("schedule.kind", "constant").set("runtime.workers", workers);
        chessprint::train(&project.training(Task::Style, run), &options).unwrap();
        project.model(run)
    };
    let on_one = train("one", 6, 1);
    assert!(train("two", 6, 2) == on_one);
    assert!(train("resumed", 3, 2) != on_one);
    assert!(train("resumed", 6, 1) == on_one);
}

#[test]
fn a_model_that_ge2e_trained_is_fine_tuned_with_a_loss_that_has_parameters() {
    let project = Project::new();
    chessprint::train(&project.training(Task::Style, "first"), &tiny(1)).unwrap();
    let mut request = project.training(Task::Style, "tuned");
    request.init = Some(project.path("first"));
    chessprint::train(&request, &tiny(1).loss::<MarginPrototypes>()).unwrap();
    let arrays = SavedModel::decode(&project.model("tuned"), "the model").unwrap().arrays;
    assert!((arrays["loss.inverse_temperature"].values[0] - 10.0).abs() < 0.1);
}

#[test]
fn a_program_without_the_network_or_the_loss_refuses_by_name() {
    let project = Project::new();
    let request = project.training(Task::Style, "run");
    chessprint::train(&request, &with_example(tiny(1))).unwrap();

    let enrolling =
        EnrollRequest::from_dataset(project.path("data"), project.path("run"), project.path("gallery"));
    let refused = chessprint::enroll(&enrolling, &Options::new());
    assert!(
        matches!(&refused, Err(Error::Usage(text)) if text.contains("custom network \"bag-of-moves\"")),
        "{refused:?}"
    );
    chessprint::enroll(&enrolling, &Options::new().network::<BagOfMoves>()).unwrap();

    let refused = chessprint::train(&request, &tiny(1).network::<BagOfMoves>());
    assert!(
        matches!(&refused, Err(Error::Usage(text)) if text.contains("loss.custom was \"margin-prototypes\"")),
        "{refused:?}"
    );
}

const SOUND: u8 = 0;
const CUT_GRADIENT: u8 = 1;
const UNSEEDED_DROPOUT: u8 = 2;
const WRONG_SHAPE: u8 = 3;

/// A convolution with batch norm, which makes one of the mistakes above.
struct Convolutional<const MISTAKE: u8> {
    convolution: nn::Conv2d,
    norm: nn::BatchNorm,
    projection: nn::Linear,
}

impl<const MISTAKE: u8> StyleNetwork for Convolutional<MISTAKE> {
    const NAME: &'static str = "convolutional";

    fn new(embedding: usize, vb: VarBuilder<'_>) -> Result<Self> {
        Ok(Self {
            convolution: nn::conv2d_no_bias(
                GameBatch::PLANES,
                2,
                1,
                Default::default(),
                vb.pp("convolution"),
            )?,
            norm: nn::batch_norm(2, 1e-5, vb.pp("norm"))?,
            projection: nn::linear(2 * 64, embedding, vb.pp("projection"))?,
        })
    }

    fn forward(&self, games: &GameBatch<'_>) -> Result<Tensor> {
        let boards = self.convolution.forward(&games.planes()?)?;
        let moves = self.norm.forward_t(&boards, games.is_training())?.relu()?.flatten_from(1)?;
        let inputs = match MISTAKE {
            CUT_GRADIENT => nn::ops::softmax_last_dim(&games.mean_by_game(&moves)?)?,
            UNSEEDED_DROPOUT => nn::ops::dropout(&games.mean_by_game(&moves)?, 0.5)?,
            WRONG_SHAPE => moves,
            _ => games.mean_by_game(&moves)?,
        };
        self.projection.forward(&inputs)
    }
}

#[test]
fn batch_norm_keeps_its_running_statistics_and_a_checkpoint_can_be_evaluated() {
    let project = Project::new();
    let options = tiny(2).network::<Convolutional<SOUND>>().set("evaluate.conditions", "[]");
    chessprint::train(&project.training(Task::Style, "run"), &options).unwrap();
    let arrays = SavedModel::decode(&project.model("run"), "the model").unwrap().arrays;
    assert!(arrays["network.norm.running_mean"].values.iter().all(|&mean| mean != 0.0));

    let mut request = EvaluateRequest::new(project.path("run"));
    let finished = chessprint::evaluate(&request, &options).unwrap();
    request.checkpoint = Some(2);
    assert_eq!(chessprint::evaluate(&request, &options).unwrap().scores, finished.scores);
}

#[test]
fn candles_traps_stop_the_run_with_their_cause() {
    let project = Project::new();
    let starved = "no gradient reaches network.convolution.weight, network.norm.weight, network.norm.bias.";
    for (run, options, expected) in [
        ("cut", tiny(1).network::<Convolutional<CUT_GRADIENT>>(), starved),
        ("unseeded", tiny(1).network::<Convolutional<UNSEEDED_DROPOUT>>(), "use GameBatch::dropout"),
        ("shape", tiny(1).network::<Convolutional<WRONG_SHAPE>>(), "its output is ["),
    ] {
        let refused = chessprint::train(&project.training(Task::Style, run), &options);
        assert!(matches!(&refused, Err(Error::Usage(text)) if text.contains(expected)), "{refused:?}");
    }
}
