//! Who is selected, and which of their games are kept.

use chessprint_dataset::Dataset;
use serde_json::json;

use crate::support::{Sandbox, game};

/// Each player's name and number of games, such as "alder 2".
fn players(sandbox: &Sandbox, data: &str) -> Vec<String> {
    let rows = sandbox.json(&format!("players {data}"));
    rows.iter().map(|row| format!("{} {}", row["player"].as_str().unwrap(), row["games"])).collect()
}

/// The `n`th game in order of time. Its first clock shows `n` seconds, by which it can be recognised.
fn numbered_game(n: u32) -> String {
    let name = if n.is_multiple_of(2) { "alder" } else { "ALDER" };
    let date = format!("2022.{:02}.{:02}", 1 + n / 20, 1 + n % 20 / 2);
    let time = format!("{:02}:00:00", 9 + n % 2);
    game(&[("White", name), ("UTCDate", &date), ("UTCTime", &time)], &format!("1. e4 {{[%clk {n}]}}"))
}

#[test]
fn the_earliest_games_are_kept_when_the_input_is_out_of_order() {
    let sandbox = Sandbox::new();
    let shuffled: Vec<_> = (0..100).map(|n| numbered_game((n * 37 + 50) % 100)).collect();
    sandbox.write("a.pgn", shuffled[..50].concat());
    sandbox.write("b.pgn", shuffled[50..].concat());
    // Duplicates inflate the census's counts, and must not push out later games.
    sandbox.write("c.pgn", (0..20).map(numbered_game).collect::<String>());
    let summary = sandbox.first_row("ingest a.pgn b.pgn c.pgn --set select.max_games=25 --out data");
    assert_eq!(summary["games_kept"], 25);
    assert_eq!(summary["skipped"], json!({"duplicate": 20}));

    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    assert_eq!(dataset.games_per_player(), [25]);
    for ordinal in 0..25 {
        let (game, _) = dataset.game(0, ordinal).unwrap();
        assert_eq!(game.clocks[0].seconds().unwrap() as u32, ordinal);
    }
}

/// A summary of one player's games.
#[derive(Clone, Copy)]
struct Career {
    games: usize,
    /// The mean rating.
    rating: i32,
    /// The rating is alternately this much above and below its mean.
    deviation: i32,
    white_percent: usize,
    lost_percent: usize,
    /// The games alternate between the first date and the last.
    first_date: &'static str,
    last_date: &'static str,
    /// One more PGN tag for every game.
    tag: (&'static str, &'static str),
}

/// A career that the thesis's rule selects.
const USUAL: Career = Career {
    games: 1100,
    rating: 1500,
    deviation: 0,
    white_percent: 50,
    lost_percent: 50,
    first_date: "2021.12.31",
    last_date: "2022.12.02",
    tag: ("Round", "-"),
};

impl Career {
    /// All of the games, for a player called `name`.
    fn pgn(&self, name: &str) -> String {
        (0..self.games).map(|index| self.game(name, index)).collect()
    }

    fn game(&self, name: &str, index: usize) -> String {
        let is_white = index % 100 < self.white_percent;
        let is_lost = index % 100 < self.lost_percent;
        let is_even = index.is_multiple_of(2);
        let side = if is_white { "White" } else { "Black" };
        let result = if is_white == is_lost { "0-1" } else { "1-0" };
        let rating = if is_even { self.rating + self.deviation } else { self.rating - self.deviation };
        let date = if is_even { self.first_date } else { self.last_date };
        game(
            &[
                (side, name),
                (&format!("{side}Elo"), &rating.to_string()),
                ("Result", result),
                ("UTCDate", date),
                ("GameId", &format!("{name}{index}")),
                self.tag,
            ],
            "1. e4",
        )
    }
}

#[test]
fn the_thesis_rule_has_the_thresholds_of_its_appendix() {
    // The first four are just within the thresholds, and each of the others breaks one.
    let careers = [
        ("in-games", Career { games: 1001, ..USUAL }),
        ("in-high", Career { rating: 1999, white_percent: 54, lost_percent: 59, ..USUAL }),
        ("in-low", Career { rating: 1001, white_percent: 46, lost_percent: 41, ..USUAL }),
        ("in-swing", Career { deviation: 74, ..USUAL }),
        ("games", Career { games: 1000, ..USUAL }),
        ("swing", Career { deviation: 75, ..USUAL }),
        ("high", Career { rating: 2000, ..USUAL }),
        ("low", Career { rating: 1000, ..USUAL }),
        ("white", Career { white_percent: 55, ..USUAL }),
        ("black", Career { white_percent: 45, ..USUAL }),
        ("loser", Career { lost_percent: 60, ..USUAL }),
        ("winner", Career { lost_percent: 40, ..USUAL }),
        ("late", Career { first_date: "2022.01.01", ..USUAL }),
        ("gone", Career { last_date: "2022.12.01", ..USUAL }),
        ("old", Career { first_date: "2017.12.31", ..USUAL }),
        ("bullet", Career { tag: ("TimeControl", "60+0"), ..USUAL }),
        ("casual", Career { tag: ("Event", "Casual Blitz game"), ..USUAL }),
        ("bot", Career { tag: ("WhiteTitle", "BOT"), ..USUAL }),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", careers.map(|(name, career)| career.pgn(name)).concat());
    let summary = sandbox.first_row("ingest a.pgn --select thesis --out data");
    assert_eq!(players(&sandbox, "data"), ["in-games 1000", "in-high 1000", "in-low 1000", "in-swing 1000"]);
    let removed = json!({"bot": 1, "no_games": 2, "too_few_games": 2, "rating_deviation": 1, "rating": 2,
                         "white_share": 2, "lost_share": 2, "first_game": 1, "last_game": 1});
    assert_eq!(summary["funnel"], json!({"seen": 18, "removed": removed}));
}

#[test]
fn bots_and_self_play_are_left_out_unless_asked_for() {
    let sandbox = Sandbox::new();
    let games = [
        game(&[("White", "Zoë"), ("Black", "engine"), ("BlackTitle", "BOT")], "1. e4"),
        game(&[("White", "alder"), ("Black", "Alder")], "1. e4"),
        game(&[("White", "?"), ("Black", "ZOË")], "1. e4"),
        game(&[], "1. e4"),
    ];
    sandbox.write("a.pgn", games.concat());
    assert_eq!(sandbox.first_row("ingest a.pgn --select all --out data")["games_kept"], 3);
    assert_eq!(players(&sandbox, "data"), ["Zoë 2"]);
    sandbox.json("ingest a.pgn --select all --set select.bots=true --set select.self_play=true --out data");
    assert_eq!(players(&sandbox, "data"), ["alder 2", "engine 1", "Zoë 2"]);
}
