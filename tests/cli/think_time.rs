//! The head for think time.

use serde_json::Value;

use crate::{
    moves::SMALL,
    support::{Sandbox, game, number},
};

/// White takes two seconds over each move, and Black six.
fn timed_game(round: usize, last_seconds: usize) -> String {
    let mut moves = String::new();
    let mut clocks = [180, 180];
    for (ply, san) in "e4 e5 Nf3 Nc6 Bb5 a6 Ba4 Nf6 O-O Be7".split(' ').enumerate() {
        clocks[ply % 2] -= if ply == 9 { last_seconds } else { [2, 6][ply % 2] };
        moves += &format!("{san} {{[%clk 0:{:02}:{:02}]}} ", clocks[ply % 2] / 60, clocks[ply % 2] % 60);
    }
    game(
        &[("White", "alder"), ("Black", "birch"), ("TimeControl", "180+0"), ("Round", &round.to_string())],
        &moves,
    )
}

/// With a model in `timed`.
pub fn with_timed_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("games.pgn", (0..30).map(|round| timed_game(round, 6)).collect::<String>());
    sandbox.json("ingest games.pgn --out data");
    sandbox.json(&format!("train moves --data data --out timed --steps 150 --holdout 0 --set model.moves.think_time=true {SMALL}"));
    sandbox
}

#[test]
fn it_learns_how_long_moves_take_and_never_sees_the_answer() {
    let sandbox = with_timed_model();
    let predict = |text: String, model: &str| -> Vec<Value> {
        sandbox.write("a.pgn", text);
        sandbox.json(&format!("predict moves a.pgn --model {model}"))
    };
    let usual = predict(timed_game(0, 6), "timed");
    for (ply, line) in usual.iter().enumerate() {
        let [p10, p50, p90] = ["p10", "p50", "p90"].map(|key| number(&line["seconds"][key]));
        assert!(p10 < p50 && p50 < p90, "{line}");
        assert_eq!(p50.round(), [2.0, 6.0][ply % 2], "{line}");
    }
    assert_eq!(predict(timed_game(0, 140), "timed"), usual);
    assert!(sandbox.first_row("predict moves --moves e4 --model timed").get("seconds").is_none());

    sandbox.json(&format!(
        "train moves --data data --out blind --steps 5 --set model.moves.think_time=true --set batch.no_clocks=1 {SMALL}"
    ));
    assert!(predict(timed_game(0, 6), "blind")[4].get("seconds").is_none());
}
