//! The UCI engine's options, scores and time, and predictions in the words of chess.

use std::fs;

use crate::{
    lc0_network::Lc0Network,
    support::{Sandbox, USAGE_ERROR, assert_contains, column, fixture, game, number, stdout_of, text},
    think_time::with_timed_model,
};

/// All that the engine says.
fn converse(sandbox: &Sandbox, flags: &str, input: &str) -> String {
    sandbox.write("lines", input);
    stdout_of(sandbox.command(&format!("uci {flags}")).stdin(fs::File::open(sandbox.path("lines")).unwrap()))
}

#[test]
fn it_takes_the_options_of_bots_and_scores_each_line() {
    let sandbox = Sandbox::new();
    let flags = format!("--model {}", fixture("recorded/maia3.pt").display());
    let options =
        ["Move Overhead value 100", "Threads value 2", "Hash value 256", "SyzygyPath value my tables/"];
    let settings = options.map(|option| format!("setoption name {option}\n")).concat();
    assert_eq!(converse(&sandbox, &flags, &format!("{settings}isready")), "readyok\n");
    assert_contains(&converse(&sandbox, &flags, "setoption name MultiPV value 0"), "no such option or value");

    let by_flag = converse(&sandbox, &format!("{flags} --rating 2900"), "go");
    let by_option = "setoption name UCI_LimitStrength value true\nsetoption name UCI_Elo value 2900\ngo";
    assert_eq!(converse(&sandbox, &flags, by_option), by_flag);
    assert_ne!(converse(&sandbox, &flags, "setoption name UCI_Elo value 2900\ngo"), by_flag);

    let mate_or_stalemate = "setoption name MultiPV value 2\nsetoption name UCI_ShowWDL value true\n\
                             position fen 7k/8/6K1/8/8/8/8/5Q2 w - - 0 1\ngo searchmoves f1f8 f1f7";
    let said = converse(&sandbox, &flags, mate_or_stalemate);
    assert_contains(&said, "wdl 1000 0 0 nodes 1 pv f1f8");
    assert_contains(&said, "score cp 0 wdl 0 1000 0 nodes 1 pv f1f7");
    assert_contains(&said, "multipv 2");
}

#[test]
fn with_human_time_it_holds_its_move_back_unless_the_clock_is_low() {
    let sandbox = with_timed_model();
    let answers = |flags: &str, clock: u32| {
        let input = format!("position startpos moves e2e4\ngo wtime 178000 btime {clock}\nisready\nstop");
        sandbox.uci(&format!("--model timed --seed 1 {flags}"), &input)
    };
    assert_eq!(answers("", 180_000), ["bestmove e7e5", "readyok"]);
    assert_eq!(answers("--human-time", 180_000), ["readyok", "bestmove e7e5"]);
    assert_eq!(answers("--human-time", 1500), ["bestmove e7e5", "readyok"]);
}

#[test]
fn an_lc0_value_head_gives_the_chances_of_the_mover() {
    let sandbox = Sandbox::new();
    sandbox.write("net.pb", Lc0Network::SUPPORTED.encode_with_value_head());
    let chances = &sandbox.first_row("predict moves --moves e4 --model net.pb")["chances"];
    assert!(number(&chances["win"]) > 0.9, "{chances}");
    assert!(
        sandbox
            .with_lc0_network()
            .first_row("predict moves --moves e4 --model net.pb")
            .get("chances")
            .is_none()
    );
}

#[test]
fn moves_are_in_san_and_a_game_comes_back_as_annotated_pgn() {
    let sandbox = Sandbox::new().with_lc0_network();
    let tags =
        [("White", r#"Al \"the }\" Der"#), ("Black", "birch"), ("BlackElo", "1500"), ("Date", "2022.03.??")];
    let moves =
        "1. e4 {[%clk 0:02:59.5]} f5 {[%clk 0:03:00]} 2. exf5 {[%clk 0:02:58]} Nf6 {[%clk 0:02:41]} 3. Qh5+";
    sandbox.write("a.pgn", game(&tags, moves) + &game(&[], "1. e5"));
    let rows = sandbox.json("predict moves a.pgn --model net.pb --max-games 1 --top 99");
    assert_eq!(column(&rows, "played_san"), ["e4", "f5", "exf5", "Nf6", "Qh5+"]);
    let mut replies = rows[1]["moves"].as_array().unwrap().iter();
    assert_eq!(text(&replies.find(|reply| reply["uci"] == "b8c6").unwrap()["san"]), "Nc6");

    assert_eq!(sandbox.first_row("predict moves a.pgn --model net.pb --pgn out.pgn")["games"], 1);
    assert_eq!(sandbox.json("games out.pgn"), sandbox.json("games a.pgn --max-games 1"));
    let written = sandbox.read_text("out.pgn");
    assert_contains(&written, "[Date \"2022.03.??\"]");
    assert_contains(&written, "1. e4 { [%clk 0:02:59.5] ");
    assert_eq!(written.matches("Expected: ").count(), 5);

    sandbox.fails("predict moves out.pgn --model net.pb --pgn out.pgn", USAGE_ERROR, &["already there"]);
    sandbox.fails("predict moves out.pgn --model net.pb --pgn new.pgn.zst", USAGE_ERROR, &["ends in .pgn"]);
    assert_eq!(sandbox.read_text("out.pgn"), written);
}
