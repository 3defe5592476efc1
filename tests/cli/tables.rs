//! Games in Parquet, CSV and rows of JSON.

use serde_json::json;

use crate::{
    parquet_copy::to_parquet,
    support::{FAILURE, Sandbox, assert_contains, column, simulated_month},
};

#[test]
fn parquet_gives_the_dataset_of_its_pgn() {
    let sandbox = Sandbox::new();
    let pgn = simulated_month("2022-01", 300);
    sandbox.write("games.pgn", &pgn);
    sandbox.write("table", to_parquet(&pgn, 70));
    assert_eq!(sandbox.json("games table --max-games 150"), sandbox.json("games games.pgn --max-games 150"));
    for source in ["games.pgn", "table"] {
        sandbox.json(&format!(
            "ingest {source} --min-games 30 --speed blitz --rating-above 1300 --out {source}-data"
        ));
    }
    assert_eq!(sandbox.fingerprint("table-data"), sandbox.fingerprint("games.pgn-data"));
}

#[test]
fn damaged_parquet_is_refused_or_loses_only_its_row_group() {
    let sandbox = Sandbox::new();
    let whole = to_parquet(&simulated_month("2022-01", 30), 10);
    sandbox.write("cut", &whole[..whole.len() - 1]);
    sandbox.fails("games cut", FAILURE, &["cut", "without its end"]);

    let mut damaged = whole;
    damaged[4..40].fill(0xff);
    sandbox.write("damaged", damaged);
    sandbox.fails("games damaged", FAILURE, &["row group 0", "--allow-partial"]);
    assert_eq!(sandbox.json("games damaged --allow-partial").len(), 20);
}

#[test]
fn a_table_reads_alike_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let tables = [
        "id,rated,created_at,winner,increment_code,white_id,white_rating,black_id,moves\n\
         1,TRUE,1.7154E+12,draw,15+2,al\\der,1500,birch,e4 e5\n",
        "\u{feff}sep=;\r\nClub games;;;;;;\r\nWhite;Black;Result;White Elo;Date;Time Control;Moves\r\n\
         al\\der;birch;1/2-1/2;1.500;2024-05-11;900+2;\"1. e4\ne5\"\r\n;;;;;;\r\nTotal;;;1.500;;;\r\n\x1a\0\0",
        "white\tblack\tresult\twhite_elo\tdatetime\ttime_control\tfen\tpgn\n\
         al\\der\tbirch\t1/2-1/2\t1500\t2024-05-10T23:00:00-05:00\t900+2\t8/8/8/8\t1. e4 e5",
        r#"[{"White": "al\\der", "Black": "birch", "Result": "1/2-1/2", "WhiteElo": 1500.0, "BlackElo": null,
             "UTCDate": "2024.05.11", "TimeControl": "900+2", "moves": ["e4", "e5"]}]"#,
    ];
    let expected = json!({"game": 0, "white": "al\\der", "black": "birch", "white_elo": 1500, "black_elo": null,
        "result": "1/2-1/2", "date": "2024-05-11", "speed": "rapid", "moves": ["e2e4", "e7e5"], "clocks": null,
        "berserk": [false, false]});
    for table in tables {
        sandbox.write("table", table);
        assert_eq!(sandbox.json("games table"), std::slice::from_ref(&expected), "{table}");
    }
}

#[test]
fn each_row_is_one_game_whatever_its_cells_hold() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "n,pgn\n1,\"[White \"\"elm\"\"]\n\n1. e4 *\"\n2,\"1. e4 1-0\n\n1. d4 0-1\"\n3,1. d4 {\n4,1. c4\n",
    );
    let rows = sandbox.json("games a.csv");
    assert_eq!(rows[0]["white"], "elm");
    assert_eq!(
        column(&rows, "skipped"),
        [json!(null), json!("illegal_move"), json!("truncated"), json!(null)]
    );

    sandbox.write(
        "mixed.json",
        r#"{"White": "a", "moves": "e4"} {"pgn": "[White \"b\"] 1. d4 *"} {"White": "c", "moves": "c4"}"#,
    );
    assert_eq!(column(&sandbox.json("games mixed.json"), "white"), ["a", "b", "c"]);
    assert_eq!(column(&sandbox.json("games mixed.json --max-games 2"), "white"), ["a", "b"]);

    sandbox.write("cut.csv", "white,black,moves\na,b,e4\na,b");
    sandbox.fails("games cut.csv", FAILURE, &["row 3 has 2 of the table's 3 columns"]);
}

#[test]
fn no_row_is_lost_or_invented_without_a_word() {
    let sandbox = Sandbox::new();
    let refused = [
        ("white,moves,note\na,e4,\na,d4,\"fine\na,c4,\n", "a quote in row 3 is never closed"),
        (r#"{"white": ["a", "b"], "moves": ["e4", "d4"]}"#, "by columns"),
        (r#"{"white": {"0": "a"}, "moves": {"0": "e4"}}"#, "by columns"),
    ];
    for (text, part) in refused {
        sandbox.write("file", text);
        sandbox.fails("games file", FAILURE, &[part]);
    }
    let with_two_games = [
        "white,moves\na,e4\n\x1awhite,moves\nb,d4\x1a\0\0",
        "{\"white\": \"a\", \"moves\": \"e4\"}\x1a\x1a{\"white\": \"b\", \"moves\": \"d4\"}\x1ajunk",
        "My games, PGN\nby a, 2020\n\n[White \"a\"]\n\n1. e4 ½-½\x1a\0More games\n[White \"b\"]\n\n1. d4 *",
        "id,white,moves\ngame0001,a,e4\ngame0001,b,d4\n",
        "GameId,white,moves\n11,a,e4\n12,a,e4\n11,a,e4\n",
        "rated,event,white,moves\nFalse,Club,a,c4\nTrue,Club,a,e4\nTrue,Club,a,d4\nTrue,Club,a,40\n",
    ];
    for text in with_two_games {
        sandbox.write("file", text);
        let summary = sandbox.first_row("ingest file --select all --set select.rated_only=true --out data");
        assert_eq!(summary["games_kept"], 2, "{text}");
    }
}

#[test]
fn a_refusal_names_the_columns_or_the_kind_of_file() {
    let sandbox = Sandbox::new();
    let files: [(&[u8], &str); 6] = [
        (b"player,score\nalder,3\n", r#""player", "score""#),
        (b"n,text\n1,\"[Event \"\"a\"\"]\n[White \"\"b\"\"]\n\n1. e4 *\"\n", r#""n", "text""#),
        (br#"{"player": "alder", "score": 3}"#, r#""player", "score""#),
        (b"7z\xbc\xaf\x27\x1c\0\x04", "7z x"),
        (b"{\\rtf1\\ansi\n[Event \"a\"]\\par\n[White \"b\"]\\par\n\\par\n1. e4\\par\n}", "rich text"),
        (b"\n<!DOCTYPE html><html>Sign in, please</html>", "web page"),
    ];
    for (bytes, part) in files {
        sandbox.write("file", bytes);
        sandbox.fails("games file", FAILURE, &[part]);
    }
    sandbox.write("file", b"\x08\x07\x12\x07pytorch\x1a\x052.1.0");
    sandbox.write("german.pgn", "1. e4 e5 2. Sf3 Sc6 *");
    sandbox.fails("predict moves german.pgn --model file", FAILURE, &["ONNX", ".pb.gz"]);
    assert_contains(&sandbox.stderr("games german.pgn"), "2. Sf3, which seems to be in German");
}
