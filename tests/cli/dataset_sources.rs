//! A dataset as the source of another.

use crate::support::{FAILURE, Sandbox, USAGE_ERROR, column, game, simulated_month};

/// With `january`, `february`, and a dataset `all` of every game in the first.
fn with_two_months() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("january", simulated_month("2022-01", 200));
    sandbox.write("february", simulated_month("2022-02", 200));
    sandbox.json("ingest january --select all --out all");
    sandbox
}

#[test]
fn a_dataset_and_new_games_give_what_all_the_games_give() {
    let sandbox = with_two_months();
    assert_eq!(sandbox.json("games all"), sandbox.json("games january"));
    let criteria = "--min-games 40 --rating-below 1700 --set select.max_games=30";
    sandbox.json(&format!("ingest january february {criteria} --out expected"));
    sandbox.json("ingest january --min-games 22 --out some");
    for (out, sources) in
        [("a", "all february"), ("b", "all january february"), ("c", "january all february")]
    {
        sandbox.json(&format!("ingest {sources} {criteria} --out {out}"));
        assert_eq!(sandbox.fingerprint(out), sandbox.fingerprint("expected"), "{sources}");
    }
    // A copy that names fewer players takes no game from the others.
    sandbox.json("ingest some january --select all --out both");
    assert_eq!(sandbox.json("players both"), sandbox.json("players all"));
}

#[test]
fn casual_games_and_bots_are_still_known() {
    let sandbox = Sandbox::new();
    let casual = game(&[("Event", "Casual game"), ("White", "alder"), ("Black", "birch")], "1. e4");
    let with_bot = game(&[("White", "cedar"), ("Black", "oak"), ("BlackTitle", "BOT")], "1. d4");
    sandbox.write("a.pgn", casual + &with_bot);
    sandbox.json("ingest a.pgn --select all --set select.bots=true --out all");
    sandbox.json("ingest all --select all --set select.rated_only=true --out rated");
    assert_eq!(column(&sandbox.json("players rated"), "player"), ["cedar"]);
}

#[test]
fn pseudonyms_stay_as_they_are() {
    let sandbox = with_two_months();
    sandbox.write("key", "a secret of enough bytes");
    sandbox.json("ingest january --select all --pseudonymise key --out hidden");
    sandbox.json("ingest january february --pseudonymise key --out expected");
    sandbox.json("ingest hidden january february --pseudonymise key --out grown");
    assert_eq!(sandbox.fingerprint("grown"), sandbox.fingerprint("expected"));
    sandbox.fails("ingest hidden february --out mixed", USAGE_ERROR, &["--pseudonymise"]);
}

#[test]
fn a_dataset_is_neither_replaced_by_its_own_selection_nor_read_when_damaged() {
    let sandbox = with_two_months();
    sandbox.fails("ingest all february --out ./all", USAGE_ERROR, &["another --out"]);
    let mut bytes = sandbox.read("all/games-00000.arrow");
    bytes[2000] ^= 1;
    sandbox.write("all/games-00000.arrow", bytes);
    sandbox.fails("ingest all --allow-partial --out other", FAILURE, &["games-00000.arrow is damaged"]);
}
