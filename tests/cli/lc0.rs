//! lc0 networks: read, refused, used as a base, and fine-tuned on one player.

use serde_json::Value;

use crate::{
    lc0_network::{Lc0Network, MAGIC, empty_blocks},
    support::{
        FAILURE, Sandbox, USAGE_ERROR, array, assert_close, assert_contains, column, game, lines, number,
        stdout_of, text,
    },
};

#[test]
fn a_network_is_read_for_either_side() {
    let sandbox = Sandbox::new().with_lc0_network();
    sandbox.write("a.pgn", game(&[], "1. Nf3 Nf6"));
    let rows = sandbox.json("predict moves a.pgn --model net.pb --top 99");
    for (row, double_step_ranks) in [(&rows[0], "24"), (&rows[1], "75")] {
        let moves = array(&row["moves"]);
        assert_eq!(moves.len(), 20);
        assert_close(moves.iter().map(|candidate| number(&candidate["p"])).sum(), 1.0, 1e-4);
        // The eight pawns' double steps come first.
        for candidate in &moves[..8] {
            let ranks: String = text(&candidate["uci"]).chars().skip(1).step_by(2).collect();
            assert_eq!(ranks, double_step_ranks, "{row}");
        }
    }
}

fn predict_from_fen(sandbox: &Sandbox, fen: &str) -> Value {
    let output = stdout_of(sandbox.command("predict moves --model net.pb --json --fen").arg(fen));
    lines(&output)[0]["moves"].clone()
}

#[test]
fn a_set_up_position_is_read_the_same_at_any_move_number_and_with_stale_castling_rights() {
    let sandbox = Sandbox::new().with_lc0_network();
    assert_eq!(
        predict_from_fen(&sandbox, "4k3/8/8/8/8/8/4P3/4K3 w KQkq - 0 1"),
        predict_from_fen(&sandbox, "4k3/8/8/8/8/8/4P3/4K3 w - - 0 2")
    );
    let warnings = sandbox.stderr("predict moves --model net.pb --fen 4k3/8/8/8/8/8/4P3/4K3");
    assert_contains(&warnings, "White is to move");
}

#[test]
fn an_unsupported_or_damaged_network_is_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", game(&[], "1. e4"));
    let whole = Lc0Network::SUPPORTED.encode();
    let without_squeeze_excitation = Lc0Network { has_squeeze_excitation: false, ..Lc0Network::SUPPORTED };
    let with_other_inputs = Lc0Network { input_planes: 120, ..Lc0Network::SUPPORTED };
    for (bytes, cause) in [
        (without_squeeze_excitation.encode(), "no squeeze-excitation"),
        (with_other_inputs.encode(), "not a network like Maia's"),
        (empty_blocks(1001), "over 1000 blocks"),
        (MAGIC.into(), "no convolutional tower"),
        (whole[..whole.len() - 9].into(), "damaged"),
        (b"\x1f\x8b\x08 cut off".into(), "damaged"),
        (b"<html>".into(), "a web page"),
    ] {
        sandbox.write("bad.pb.gz", bytes);
        sandbox.fails("predict moves a.pgn --model bad.pb.gz", FAILURE, &["bad.pb.gz", cause]);
        sandbox.fails("mimic a.pgn --player a --base bad.pb.gz --out a", FAILURE, &["bad.pb.gz", cause]);
    }
}

#[test]
fn training_from_a_base_begins_with_its_predictions() {
    let sandbox = Sandbox::with_model().with_lc0_network();
    sandbox.json(
        "train moves --data data --style run --base net.pb --out tuned --steps 2 --set optimiser.learning_rate=0",
    );
    sandbox.json("enroll --data data --model run --out gallery");
    let predict = "predict moves dumps --max-games 2 --set repertoire.enabled=false";
    let tuned = sandbox.json(&format!("{predict} --model tuned --gallery gallery"));
    let base = sandbox.json(&format!("{predict} --model net.pb"));
    assert_eq!(column(&tuned, "moves"), column(&base, "moves"));
}

#[test]
fn mimic_makes_an_engine_that_opens_like_its_player() {
    let sandbox = Sandbox::new().with_lc0_network();
    let mut games = String::new();
    for round in 0..30 {
        let tags = [("White", "Alder"), ("Black", "b"), ("Round", &round.to_string())];
        games += &game(&tags, "1. Nc3 e5 2. g3 d5 3. Bg2");
    }
    sandbox.write("a.pgn", games);
    let rows = sandbox
        .json("mimic a.pgn --player alder --base net.pb --out alder --steps 30 --set batch.examples=16");
    let gains = rows.iter().find(|row| row["table"] == "gains").unwrap();
    assert_eq!(gains["gain"], 1.0);
    assert!(sandbox.metrics("alder")[0].validation_loss.is_some());
    assert_eq!(sandbox.uci("--model alder", "position startpos moves b1c3 e7e5\ngo"), ["bestmove g2g3"]);

    sandbox.fails("mimic a.pgn --player aldre --base net.pb --out other", FAILURE, &["aldre"]);
    let with_holdout = "mimic a.pgn --player alder --base net.pb --out other --holdout 0.3";
    sandbox.fails(with_holdout, USAGE_ERROR, &["train.reserve"]);
}

/// The Python package's tests read it.
#[test]
fn the_recorded_network_is_the_one_that_is_made_here() {
    let path = crate::support::fixture("recorded/lc0.pb");
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        std::fs::write(&path, Lc0Network::SUPPORTED.encode()).unwrap();
    }
    assert!(std::fs::read(path).unwrap() == Lc0Network::SUPPORTED.encode());
}
