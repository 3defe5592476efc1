//! lc0 networks: read, refused, used as a base, and tuned on one player.

use chessprint_store::{MetricsLog, Seed};

use crate::support::{Sandbox, game, lines, number, succeeded, text};

const FILTERS: usize = 8;
/// The policy's plane for two steps forward.
const DOUBLE_STEP: usize = 1;

/// A protobuf field that holds bytes or a message.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let length =
        [0, 7, 14].map(|shift| (content.len() >> shift) as u8 & 0x7f | if shift < 14 { 0x80 } else { 0 });
    [&[number << 3 | 2], &length[..], content].concat()
}

/// Values from `-reach` to `reach`.
fn layer(number: u8, reach: f32, values: impl Iterator<Item = u16>) -> Vec<u8> {
    let bounds = [&[0x0d][..], &(-reach).to_le_bytes(), &[0x15], &reach.to_le_bytes()].concat();
    field(number, &[bounds, field(3, &values.flat_map(u16::to_le_bytes).collect::<Vec<_>>())].concat())
}

fn noise(number: u8, count: usize) -> Vec<u8> {
    layer(number, 0.1, (0..count).map(|at| Seed(count as u64).at(at as u64).0 as u16))
}

/// One block of random weights, and a policy that loves a double step.
fn network(has_excitation: bool, stem_planes: usize) -> Vec<u8> {
    let convolution = |number, inputs| field(number, &noise(1, FILTERS * inputs * 9));
    let excitation =
        [noise(1, 2 * FILTERS), noise(2, 2), noise(3, 4 * FILTERS), noise(4, 2 * FILTERS)].concat();
    let block = [
        convolution(1, FILTERS),
        convolution(2, FILTERS),
        if has_excitation { field(3, &excitation) } else { Vec::new() },
    ];
    let policy = [
        noise(1, 80 * FILTERS * 9),
        layer(2, 3.0, (0..80).map(|plane| if plane == DOUBLE_STEP { u16::MAX } else { 0 })),
    ];
    let weights = [
        convolution(1, stem_planes),
        field(2, &block.concat()),
        convolution(11, FILTERS),
        field(3, &policy.concat()),
    ];
    [&[0x0d, 0xc0, 1, 0, 0][..], &field(10, &weights.concat())].concat()
}

pub fn with_network(sandbox: Sandbox) -> Sandbox {
    sandbox.write("net.pb", network(true, 112));
    sandbox
}

#[test]
fn a_network_is_read_for_either_side() {
    let sandbox = with_network(Sandbox::new());
    sandbox.write("a.pgn", game(&[], "1. Nf3 Nf6"));
    let rows = sandbox.json("predict moves a.pgn --model net.pb --top 99");
    for (row, ranks, legal) in [(&rows[0], ['2', '4'], 20), (&rows[1], ['7', '5'], 20)] {
        let moves = row["moves"].as_array().unwrap();
        assert!(
            moves.len() == legal
                && (moves.iter().map(|one| number(&one["p"])).sum::<f64>() - 1.0).abs() < 1e-4
        );
        assert!(moves[..8].iter().all(|one| text(&one["uci"]).chars().skip(1).step_by(2).eq(ranks)), "{row}");
    }
}

#[test]
fn a_set_up_position_is_read_the_same_at_any_move_number_and_with_stale_castling_rights() {
    let sandbox = with_network(Sandbox::new());
    let answer = |rest: &str| {
        let mut command = sandbox.command("predict moves --model net.pb --json --fen");
        lines(&succeeded(command.arg(format!("4k3/8/8/8/8/8/4P3/4K3 w {rest}")).output().unwrap()).0)[0]["moves"].clone()
    };
    assert_eq!(answer("KQkq - 0 1"), answer("- - 0 2"));
}

#[test]
fn an_unsupported_or_damaged_network_is_refused_by_name() {
    let (sandbox, whole) = (Sandbox::new(), network(true, 112));
    sandbox.write("a.pgn", game(&[], "1. e4"));
    for (bytes, cause) in [
        (network(false, 112), "no squeeze-excitation"),
        (network(true, 120), "not a network like Maia's"),
        ([&whole[..5], &field(10, &field(2, &[]).repeat(1001))].concat(), "over 1000 blocks"),
        (whole[..5].into(), "no convolutional tower"),
        (whole[..whole.len() - 9].into(), "damaged"),
        (b"\x1f\x8b\x08 cut off".into(), "damaged"),
        (b"<html>".into(), "damaged"),
    ] {
        sandbox.write("bad.pb.gz", bytes);
        sandbox.fails("predict moves a.pgn --model bad.pb.gz", 1, &["bad.pb.gz", cause]);
        sandbox.fails("mimic a.pgn --player a --base bad.pb.gz --out a", 1, &["bad.pb.gz", cause]);
    }
}

#[test]
fn training_from_a_base_begins_with_its_predictions() {
    let sandbox = with_network(Sandbox::with_model());
    sandbox.json("train moves --data data --style run --base net.pb --out tuned --steps 2 --set optimiser.learning_rate=0");
    sandbox.json("enroll --data data --model run --out gallery");
    let predict = |model: &str| -> Vec<_> {
        let rows = sandbox.json(&format!(
            "predict moves dumps --max-games 2 --set repertoire.enabled=false --model {model}"
        ));
        rows.into_iter().map(|row| row["moves"].clone()).collect()
    };
    assert_eq!(predict("tuned --gallery gallery"), predict("net.pb"));
}

#[test]
fn mimic_makes_an_engine_that_opens_like_its_player() {
    let sandbox = with_network(Sandbox::new());
    let games = (0..30).map(|round| {
        game(
            &[("White", "Alder"), ("Black", "b"), ("Round", &round.to_string())],
            "1. Nc3 e5 2. g3 d5 3. Bg2",
        )
    });
    sandbox.write("a.pgn", games.collect::<String>());
    let rows = sandbox
        .json("mimic a.pgn --player alder --base net.pb --out alder --steps 30 --set batch.examples=16");
    assert_eq!(rows.iter().find(|row| row["table"] == "gains").unwrap()["gain"], 1.0);
    assert_eq!(sandbox.uci("--model alder", "position startpos moves b1c3 e7e5\ngo"), ["bestmove g2g3"]);
    sandbox.fails("mimic a.pgn --player aldre --base net.pb --out other", 1, &["aldre"]);
    sandbox.fails(
        "mimic a.pgn --player alder --base net.pb --out other --holdout 0.3",
        2,
        &["train.reserve"],
    );
    assert!(MetricsLog::read(&sandbox.place("alder/metrics.jsonl")).unwrap()[0].validation_loss.is_some());
}
