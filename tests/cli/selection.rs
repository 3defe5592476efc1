//! Who is selected, and which of their games are kept.

use chessprint_dataset::Dataset;
use serde_json::json;

use crate::support::{Sandbox, game};

fn players(sandbox: &Sandbox, data: &str) -> Vec<String> {
    let rows = sandbox.json(&format!("players {data}"));
    rows.iter().map(|row| format!("{} {}", row["player"].as_str().unwrap(), row["games"])).collect()
}

#[test]
fn the_earliest_games_are_kept_when_the_input_is_out_of_order() {
    let sandbox = Sandbox::new();
    // Game number n, in the order of time, has a first clock of n seconds.
    let numbered = |n: u32| {
        let (date, time) =
            (format!("2022.{:02}.{:02}", 1 + n / 20, 1 + n % 20 / 2), format!("{:02}:00:00", 9 + n % 2));
        game(
            &[("White", ["alder", "ALDER"][n as usize % 2]), ("UTCDate", &date), ("UTCTime", &time)],
            &format!("1. e4 {{[%clk {n}]}}"),
        )
    };
    let shuffled: Vec<_> = (0..100).map(|n| numbered((n * 37 + 50) % 100)).collect();
    sandbox.write("a.pgn", shuffled[..50].concat());
    sandbox.write("b.pgn", shuffled[50..].concat());
    // Duplicates swell the census, and must not push out later games.
    sandbox.write("c.pgn", (0..20).map(numbered).collect::<String>());
    let summary = &sandbox.json("ingest a.pgn b.pgn c.pgn --set select.max_games=25 --out data")[0];
    assert_eq!((&summary["games_kept"], &summary["skipped"]), (&json!(25), &json!({"duplicate": 20})));

    let dataset = Dataset::open(&sandbox.path("data")).unwrap();
    let number = |ordinal| dataset.game(0, ordinal).unwrap().0.clocks[0].seconds().unwrap() as u32;
    assert_eq!((dataset.counts(), (0..25).map(number).collect::<Vec<_>>()), (&[25][..], (0..25).collect()));
}

/// A player's games, of which so many in a hundred are as White and are lost.
#[derive(Clone, Copy)]
struct Career {
    games: usize,
    rating: i32,
    swing: i32,
    white: usize,
    lost: usize,
    dates: [&'static str; 2],
    extra: (&'static str, &'static str),
}

const USUAL: Career = Career {
    games: 1100,
    rating: 1500,
    swing: 0,
    white: 50,
    lost: 50,
    dates: ["2021.12.31", "2022.12.02"],
    extra: ("Round", "-"),
};

fn career(name: &str, career: Career) -> String {
    let one = |n: usize| {
        let (side, elo, results) = if n % 100 < career.white {
            ("White", "WhiteElo", ["0-1", "1-0"])
        } else {
            ("Black", "BlackElo", ["1-0", "0-1"])
        };
        let rating = (career.rating + [career.swing, -career.swing][n % 2]).to_string();
        let (result, id) = (results[usize::from(n % 100 >= career.lost)], format!("{name}{n}"));
        game(
            &[
                (side, name),
                (elo, &rating),
                ("Result", result),
                ("UTCDate", career.dates[n % 2]),
                ("GameId", &id),
                career.extra,
            ],
            "1. e4",
        )
    };
    (0..career.games).map(one).collect()
}

#[test]
fn the_thesis_rule_draws_each_line_where_its_appendix_does() {
    let careers = [
        ("in-games", Career { games: 1001, ..USUAL }),
        ("in-high", Career { rating: 1999, white: 54, lost: 59, ..USUAL }),
        ("in-low", Career { rating: 1001, white: 46, lost: 41, ..USUAL }),
        ("in-swing", Career { swing: 74, ..USUAL }),
        ("games", Career { games: 1000, ..USUAL }),
        ("swing", Career { swing: 75, ..USUAL }),
        ("high", Career { rating: 2000, ..USUAL }),
        ("low", Career { rating: 1000, ..USUAL }),
        ("white", Career { white: 55, ..USUAL }),
        ("black", Career { white: 45, ..USUAL }),
        ("loser", Career { lost: 60, ..USUAL }),
        ("winner", Career { lost: 40, ..USUAL }),
        ("late", Career { dates: ["2022.01.01", "2022.12.02"], ..USUAL }),
        ("gone", Career { dates: ["2021.12.31", "2022.12.01"], ..USUAL }),
        ("old", Career { dates: ["2017.12.31", "2022.12.02"], ..USUAL }),
        ("bullet", Career { extra: ("TimeControl", "60+0"), ..USUAL }),
        ("casual", Career { extra: ("Event", "Casual Blitz game"), ..USUAL }),
        ("bot", Career { extra: ("WhiteTitle", "BOT"), ..USUAL }),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("a.pgn", careers.map(|(name, plan)| career(name, plan)).concat());
    let summary = &sandbox.json("ingest a.pgn --select thesis --out data")[0];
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
    assert_eq!(sandbox.json("ingest a.pgn --select all --out data")[0]["games_kept"], 3);
    assert_eq!(players(&sandbox, "data"), ["Zoë 2"]);
    sandbox.json("ingest a.pgn --select all --set select.bots=true --set select.self_play=true --out data");
    assert_eq!(players(&sandbox, "data"), ["alder 2", "engine 1", "Zoë 2"]);
}
