//! Which names are one player, in which encoding they come, and who is left out.

use crate::support::{Sandbox, USAGE_ERROR, assert_contains, assert_lacks, column, game_between};

#[test]
fn the_spellings_of_a_name_are_one_player() {
    let sandbox = Sandbox::new();
    let spellings =
        ["Érable, Zoë", "érable,zoë", "Érable,  Zoë", "Érable,\u{a0}Zoë", "E\u{301}rable, Zoe\u{308}"];
    let moves = ["1. a3", "1. b3", "1. c3", "1. d3", "1. e3"];
    sandbox.write(
        "a.pgn",
        spellings.iter().zip(moves).map(|(name, moves)| game_between(name, "?", moves)).collect::<String>(),
    );
    sandbox.json("ingest a.pgn --min-games 5 --out data");
    assert_eq!(column(&sandbox.json("players data"), "player"), ["Érable, Zoë"]);
}

#[test]
fn another_code_page_is_read_by_its_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", b"[White \"\xc1\xe5\xf0\xb8\xe7\xe0\"]\n\n1. e4 *");
    assert_eq!(sandbox.first_row("games a.pgn --encoding windows-1251")["white"], "Берёза");
    sandbox.fails("games a.pgn --encoding martian", USAGE_ERROR, &["martian", "windows-1251"]);
}

#[test]
fn a_line_of_the_exclusion_list_that_matches_nobody_is_warned_of() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.pgn", game_between("alder", "birch", "1. e4") + &game_between("alder", "birch", "1. d4"));
    sandbox.write("list.csv", "name,asked\n@Alder,2024-05-11\nelm,2024-06-01\n");
    for criteria in ["--select all", "--min-games 2"] {
        let log = sandbox.stderr(&format!("ingest a.pgn {criteria} --exclude list.csv --out data"));
        assert_contains(&log, "matches 1 line of the exclusion list: line 3 \"elm");
        assert_lacks(&log, "Alder");
        assert_eq!(column(&sandbox.json("players data"), "player"), ["birch"]);
    }
}
