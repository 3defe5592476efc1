//! Clocks, dates and players as broadcasts, studies, servers and databases write them.

use chessprint_dataset::pgn::{Games, RawGame, Replayer};
use chessprint_games::{Side, TimeControl};

use crate::support::read;

fn with_game<T>(tags: &str, moves: &str, look: impl Fn(&RawGame<'_>) -> T) -> T {
    let text = format!("{tags}\n\n{moves} *\n");
    look(&Games::new(text.as_bytes()).next().unwrap())
}

/// In seconds, with -1 for a missing one.
fn clocks(time_control: &str, moves: &str) -> Vec<f64> {
    with_game(&format!("[TimeControl \"{time_control}\"]"), moves, |game| {
        let mut replayer = Replayer::default();
        let clocks = game.replay(&mut replayer).ok().unwrap().game.clocks;
        clocks.iter().map(|clock| clock.seconds().unwrap_or(-1.0)).collect()
    })
}

#[test]
fn the_first_clock_tells_minutes_from_seconds() {
    for (tag, moves, base, increment) in [
        ("25+10", "1. e4 {[%clk 0:25:08]}", 1500, 10),
        ("5+30", "1. e4 {[%clk 0:05:30]}", 300, 30),
        ("30+2", "1. e4 {[%clk 0:00:32]}", 30, 2),
        ("1+60", "1. e4 {[%clk 0:01:01]}", 1, 60),
        ("25+10", "1. e4", 25, 10),
    ] {
        let read = with_game(&format!("[TimeControl \"{tag}\"]"), moves, |game| game.time_control());
        assert_eq!(read, Some(TimeControl::Timed { base, increment }), "{tag} {moves}");
    }
}

#[test]
fn times_become_clocks_by_way_of_the_time_control() {
    assert_eq!(clocks("7200", "1. e4 {[%clk 2:00]} e5 {[%clk 1:58]}"), [7200.0, 7080.0]);
    assert_eq!(clocks("120", "1. e4 {[%clk 2:00]} e5 {[%clk 1:58]}"), [120.0, 118.0]);
    assert_eq!(clocks("600", "1. e4 {[%clk 0:10]} e5 {[%clk 9:58]}"), [10.0, 598.0]);
    assert_eq!(clocks("180", "1. e4 {0:02:59} e5 {0:02:57}"), [179.0, 177.0]);
    assert_eq!(clocks("180", "1. e4 {0:00:01} e5 {0:00:03}"), [179.0, 177.0]);
    assert_eq!(clocks("180", "1. e4 {[%emt 0:00:09] [%clk 0:03:00]}"), [180.0]);
    assert!(clocks("?", "1. e4 {[%emt 0:00:01]} e5 {0:02:57}").is_empty());
    assert!(clocks("1/259200", "1. e4 {[%clk 0:12:00.5]}").is_empty());
}

#[test]
fn a_clock_is_not_made_up_once_times_spent_cannot_give_it() {
    let moves = "1. e4 {[%emt 0:00:04]} e5 2. d4 {[%emt 0:00:20]} d5 {[%emt 0:00:01]}";
    assert_eq!(clocks("60+1", moves), [57.0, -1.0, 38.0, -1.0]);
    assert_eq!(clocks("10", moves), [6.0, -1.0, -1.0, -1.0]);
    assert_eq!(clocks("1/60:30", moves), [56.0, -1.0, -1.0, -1.0]);
}

#[test]
fn a_study_s_game_has_its_own_date() {
    let chapter = "[ChapterURL \"https://lichess.org/study/abcd1234/efgh5678\"]";
    for (tags, expected) in [
        ("[Site \"https://lichess.org/study/abcd1234/efgh5678\"]".into(), "1999"),
        (format!("[Site \"Leeds\"] {chapter}"), "1999"),
        (format!("[Site \"https://lichess.org/abcd1234\"] {chapter}"), "2024"),
    ] {
        let tags = format!("{tags} [Date \"1999.01.02\"] [UTCDate \"2024.03.04\"]");
        let date = with_game(&tags, "1. e4", |game| game.tags.date().to_string());
        assert!(date.starts_with(expected), "{tags}: {date}");
    }
}

#[test]
fn a_page_of_lichess_is_no_game_id() {
    let identity = |site: &str, moves: &str| {
        with_game(&format!("[Site \"https://lichess.org/{site}\"]"), moves, |game| {
            game.identity(&game.replay(&mut Replayer::default()).ok().unwrap().game)
        })
    };
    assert_ne!(identity("analysis", "1. e4"), identity("analysis", "1. d4"));
    assert_eq!(identity("abcdefgh", "1. e4"), identity("abcdefgh", "1. d4"));
}

#[test]
fn engines_are_known_by_any_of_their_tags() {
    for tags in
        ["[BlackIsComp \"Yes\"] [WhiteIsComp \"No\"]", "[BlackType \"program\"] [WhiteType \"human\"]"]
    {
        assert_eq!(
            with_game(tags, "1. e4", |game| Side::BOTH.map(|side| game.tags.is_bot(side))),
            [false, true]
        );
    }
}

#[test]
fn scid_s_symbols_are_passed_over() {
    assert_eq!(read(b"1. e4 D e5 ~ 2. f4 =/& exf4 ~= *\n"), read(b"1. e4 e5 2. f4 exf4 *\n"));
}
