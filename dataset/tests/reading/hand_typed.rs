//! Games as people type them, and the faults that lose one game.

use chessprint_dataset::pgn::Games;
use chessprint_games::Side;

use crate::support::{ParseResult, parse_all};

/// Each game as its moves and result, or the reason for skipping it.
fn read(text: &str) -> Vec<String> {
    parse_all(&mut Games::new(text.as_bytes())).iter().map(summarise).collect()
}

fn summarise(result: &ParseResult) -> String {
    let game = match result {
        Ok(game) => game,
        Err(reason) => return reason.as_str().into(),
    };
    let mut summary: String = game.moves.iter().map(|played| format!("{played} ")).collect();
    if let Some(outcome) = game.outcome {
        summary.push_str(outcome.as_str());
    }
    summary
}

#[test]
fn one_game_reads_the_same_in_many_notations() {
    for text in [
        "1.e4 Nf6 2.e5 d5 3.exd6 e.p. e6 4.dxc7 Be7 5.cxb8Q 0-0 ½-½",
        "e4( d4 d5 ) Nf6 (e5 Nf3 ) e5 d5 exd6 e6 dxc7 Be7 cxb8=Q O-O 1/2-1/2",
        "1 e4 nf6 2 e5 d5 3 ed6ep e6 4 dc7 be7 5 cxb8(Q) o-o 1/2 1/2",
        "1. e2-e4, Ng8-f6 2. e4–e5 d7–d5 3. e5:d6e.p. e7-e6 4. d6×c7 Bf8-e7 5. c7xb8=Q O–O 1/2",
        "1.\u{a0}e4!? ♞f6 2. e5 ± 2… d5 3. exd6 +/- e6 N 4. dxc7 = ♝e7 5. cxb8=♕ 5. ... O-O 1/2 - 1/2\nPlayed in the library.",
        "[white “alder”]\n[result “½–½”]\ne4 Nf6 e5 d5 exd6 e6 dxc7 Be7 cxb8=Q O-O ½–½\x1a",
    ] {
        assert_eq!(read(text), ["e2e4 g8f6 e4e5 d7d5 e5d6 e7e6 d6c7 f8e7 c7b8q e8g8 1/2-1/2"], "{text}");
    }
}

#[test]
fn forfeits_are_results() {
    let game = |result: &str| format!("[Event \"a\"]\n[Result \"{result}\"]\n\n{result}\n\n");
    assert_eq!(read(&["0-0", "-/+", "+/-"].map(game).concat()), ["*", "0-1", "1-0"]);
}

#[test]
fn games_without_tags_or_moves_are_told_apart() {
    assert_eq!(
        read("1. e4 e5 1-0\n1. d4\n\nRound 2\n\n1. c4 (\n1. Nf3) *"),
        ["e2e4 e7e5 1-0", "illegal move", "c2c4 *"]
    );
    assert_eq!(read("[Event \"a\"]\n[Result \"*\"]\n\n[Event \"b\"]\n\n1. e4 0-1"), ["*", "e2e4 0-1"]);
}

#[test]
fn moves_after_a_result_are_the_next_game() {
    assert_eq!(
        read("e4 1-0\nd4 0-1\n\n{ Third } 1. c4 { a { b } 1... e5 *"),
        ["e2e4 1-0", "d2d4 0-1", "c2c4 e7e5 *"]
    );
}

#[test]
fn tags_stay_with_their_game_however_they_are_typed() {
    let text = "[Event a]\n[White alder]\n[Result 1-0]\n\n[Black \"x\"]\n[WHITE \"birch\"]\n[WhiteELO \"1510\"]\n\n1. e4 *";
    let games: Vec<_> = Games::new(text.as_bytes()).collect();
    assert_eq!(games.len(), 2);

    let first = &games[0].tags;
    assert_eq!(first.name(Side::White).as_deref(), Some("alder"));
    assert_eq!(first.name(Side::Black), None);
    assert_eq!(first.rating(Side::White), None);

    let second = &games[1].tags;
    assert_eq!(second.name(Side::White).as_deref(), Some("birch"));
    assert_eq!(second.name(Side::Black).as_deref(), Some("x"));
    assert_eq!(second.rating(Side::White), Some(1510));
}

#[test]
fn a_fault_costs_one_game() {
    for (moves, reason) in [
        ("1. e4 { never closed 1... e5 1-0", "truncated"),
        ("1. e4 { [%clk 0:03:00] 1... e5 { [%clk 0:03:00] } 1-0", "truncated"),
        ("1. e4 { oops e5 2. Nf3 { good } Nc6 3. Bb5 1-0", "truncated"),
        ("1. e4 1-0\n{\"moves\": \"d4\"}", "illegal move"),
        ("1. e4 ( 1. d4 e5 1-0", "truncated"),
        ("1. e4 -- 2. d4 1-0", "illegal move"),
        ("1. Nf3 a6 2. d3 a5 3. Nd2 1-0", "illegal move"),
        ("1. e4 1-0 1. d4 0-1", "illegal move"),
    ] {
        for comment in ["", "{ fine }"] {
            let text = format!(
                "[Event \"a\"]\n\n{moves}\n\n[Event \"b\"]\n\n1. d4 *\n\n[Event \"c\"]\n\n1. c4 {comment} *"
            );
            assert_eq!(read(&text), [reason, "d2d4 *", "c2c4 *"], "{text}");
        }
    }
}

#[test]
fn a_last_game_cut_anywhere_after_its_result_tag_is_truncated() {
    let head = "[Event \"a\"]\n[Result \"1/2-1/2\"]";
    let rest = "\n[White \"alder\"]\n\n1. e4 { [%clk 0:03:00] } 1... Nf6 1/";
    for length in 0..=rest.len() {
        assert_eq!(read(&format!("{head}{}", &rest[..length])), ["truncated"], "{length}");
    }
}
