//! Sources on servers, and `fetch`.

use serde_json::{Value, json};

use crate::{
    mock_server::{Fault, MockServer},
    support::{FAILURE, Sandbox, assert_contains, lines, stdout_of},
};

const JANUARY: &str = "lichess_db_standard_rated_2022-01.pgn.zst";

/// The simulated dumps, served as Lichess serves its own.
struct Mirror {
    sandbox: Sandbox,
    server: MockServer,
}

impl Mirror {
    fn new() -> Self {
        let sandbox = Sandbox::with_dataset();
        let server = MockServer::start();
        server.mirror(&sandbox, "2022");
        let url = &server.url;
        let settings = format!(
            "[sources]\n\
             lichess_dumps = '{url}/dumps/'\n\
             lichess_api = '{url}'\n\
             retry_seconds = 0.001\n\
             throttled_seconds = 0.1\n\
             retries = 3"
        );
        sandbox.write("mirror.toml", settings);
        Self { sandbox, server }
    }

    fn json(&self, words: &str) -> Vec<Value> {
        self.sandbox.json(&format!("{words} --config mirror.toml"))
    }

    /// Runs a command that must fail, with each of `parts` in its last line. Warnings of retries may come first.
    #[track_caller]
    fn fails(&self, words: &str, parts: &[&str]) {
        let output = self.sandbox.command(&format!("{words} --config mirror.toml")).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(FAILURE), "{log}");
        let error = log.lines().last().unwrap();
        for part in parts {
            assert!(error.contains(part), "{part:?} is not in the last line of:\n{log}");
        }
    }

    /// The games of the first month, read from disk.
    fn january_games(&self) -> Vec<Value> {
        self.sandbox.json("games dumps/simulated_2022-01.pgn.zst")
    }

    /// Asserts that a dataset has the same games as the one that was ingested from disk.
    #[track_caller]
    fn assert_same_games(&self, data: &str) {
        let games = self.sandbox.read(&format!("{data}/games-00000.arrow"));
        assert!(games == self.sandbox.read("data/games-00000.arrow"), "{data} has other games");
    }
}

#[test]
fn a_range_of_months_gives_the_same_dataset_as_its_files() {
    let mirror = Mirror::new();
    mirror.json("ingest lichess:2022-01..2022-03 --out streamed");
    mirror.assert_same_games("streamed");
    // Each of the three files is probed once, and then read by both passes.
    assert_eq!(mirror.server.offsets().len(), 9);

    mirror.server.set_faults(&[]);
    mirror.json("ingest lichess:2022-01..2022-03 --out cached --set sources.cache=cache");
    mirror.assert_same_games("cached");
    assert_eq!(mirror.server.offsets().len(), 6);
    assert_eq!(mirror.sandbox.list("cache").len(), 3);

    mirror.fails("ingest lichess:2022-01..2022-04 --out missing", &["2022-04.pgn.zst", "404"]);
    assert!(!mirror.sandbox.path("missing").exists());
}

#[test]
fn a_dropped_connection_resumes_whether_or_not_ranges_are_honoured() {
    let mirror = Mirror::new();
    for (ignores_ranges, second_drop) in [(false, 2000), (true, 3000)] {
        mirror.server.state().ignores_ranges = ignores_ranges;
        mirror.server.set_faults(&[
            Fault::None,
            Fault::DropAfter(1000),
            Fault::Status(503),
            Fault::Status(429),
            Fault::DropAfter(second_drop),
        ]);
        assert_eq!(mirror.json("games lichess:2022-01"), mirror.january_games());
        assert_eq!(mirror.server.offsets(), [0, 0, 1000, 1000, 1000, 3000]);
    }
}

#[test]
fn a_failing_server_is_an_error_even_with_allow_partial() {
    let mirror = Mirror::new();
    let mut faults = vec![Fault::None, Fault::DropAfter(9000)];
    faults.extend([Fault::Status(500); 9]);
    mirror.server.set_faults(&faults);
    mirror.fails("games lichess:2022-01 --allow-partial", &[JANUARY, "byte 9000", "500", "after 4 tries"]);
    mirror.server.set_faults(&[Fault::None, Fault::DropAfter(9000), Fault::Changed]);
    mirror.fails("games lichess:2022-01 --allow-partial", &["changed on the server"]);
    mirror.server.set_faults(&[Fault::Status(403)]);
    mirror.fails("games lichess:2022-01", &["403"]);
}

#[test]
fn game_counts_and_checksums_are_checked_when_present() {
    let mirror = Mirror::new();
    mirror.server.put("/dumps/counts.txt", format!("{JANUARY} 151\n"));
    // A matching SHA-256 outranks the count, also in a folder that was fetched.
    assert_eq!(mirror.json("games lichess:2022-01"), mirror.january_games());
    mirror.json("fetch lichess:2022-01 --out miscounted");
    assert_eq!(mirror.json("games miscounted"), mirror.january_games());
    mirror.server.state().files.remove("/dumps/sha256sums.txt");
    mirror.fails("games lichess:2022-01", &[JANUARY, "150 games", "counts.txt lists 151", "--allow-partial"]);
    mirror.server.state().files.remove("/dumps/counts.txt");
    mirror.server.put("/dumps/sha256sums.txt", format!("{} *{JANUARY}\n", "0".repeat(64)));
    mirror.fails("games lichess:2022-01", &[JANUARY, "SHA-256", "--allow-partial"]);
    mirror.fails("fetch lichess:2022-01 --out fetched", &[JANUARY, "SHA-256"]);
    assert!(!mirror.sandbox.path("fetched").exists());
    assert_eq!(mirror.json("games lichess:2022-01 --allow-partial"), mirror.january_games());
    mirror.server.state().files.remove("/dumps/sha256sums.txt");
    assert_eq!(mirror.json("games lichess:2022-01"), mirror.january_games());

    mirror.sandbox.write("dumps/counts.txt", "simulated_2022-02.pgn.zst 151\n");
    mirror.fails("games dumps", &["simulated_2022-02.pgn.zst", "counts.txt lists 151"]);
}

#[test]
fn fetch_resumes_verifies_and_repairs() {
    let mirror = Mirror::new();
    mirror.server.set_faults(&[Fault::None, Fault::DropAfter(5000), Fault::Status(403)]);
    mirror.fails("fetch lichess:2022-01 --out fetched", &["403"]);
    mirror.server.set_faults(&[]);
    let (out, log) =
        mirror.sandbox.text("fetch lichess:2022-01..2022-03 --out fetched --config mirror.toml --json");
    assert_contains(&log, "still to download");
    assert!(lines(&out).iter().all(|row| row["verified"] == true), "{out}");
    assert_eq!(mirror.server.offsets(), [0, 0, 0, 5000, 0, 0]);

    let mut damaged = mirror.sandbox.read(&format!("fetched/{JANUARY}"));
    damaged[99] ^= 1;
    mirror.sandbox.write(&format!("fetched/{JANUARY}"), damaged);
    mirror.server.set_faults(&[]);
    assert_eq!(mirror.json("fetch lichess:2022-01..2022-03 --out fetched").len(), 3);
    assert_eq!(mirror.server.offsets().len(), 4);
    mirror.json("ingest fetched --out offline");
    mirror.assert_same_games("offline");
    assert!(mirror.sandbox.path("fetched/counts.txt").exists());
}

#[test]
fn fetch_checks_the_free_space_first() {
    let mirror = Mirror::new();
    mirror.server.state().claimed_size = Some(1 << 60);
    mirror.server.state().files.retain(|path, _| path.ends_with(".zst"));
    mirror.fails("fetch lichess:2022-01 --out fetched", &["1.00 EiB", "free"]);
    assert!(!mirror.sandbox.path("fetched").exists());
}

/// One line of Lichess's export of an account's games.
fn exported_game(created_at: u64, moves: &str) -> String {
    format!("{}\n", json!({"id": format!("game000{created_at}"), "createdAt": created_at, "moves": moves}))
}

#[test]
fn an_account_is_exported_within_the_rules_and_resumed_by_time() {
    let mirror = Mirror::new();
    let games = [exported_game(9, "e4"), exported_game(7, "d4"), exported_game(5, "c4")];
    mirror.server.put("/api/games/user/Alder?clocks=true", games.concat());
    mirror.server.put("/api/games/user/Alder?clocks=true&until=8", games[1..].join("\n"));
    mirror.server.set_faults(&[Fault::Status(429), Fault::DropAfter(games[0].len() + 9)]);
    let (out, log) = mirror.sandbox.text("games lichess:@Alder --config mirror.toml --json");
    let first_moves: Vec<_> = lines(&out).iter().map(|row| row["moves"][0].clone()).collect();
    assert_eq!(first_moves, ["e2e4", "d2d4", "c2c4"]);
    assert_contains(&log, "(429); trying again in 0.1 s");
    for request in &mirror.server.state().requests {
        assert_contains(request, "user-agent: chessprint/");
        assert_contains(request, "accept: application/x-ndjson");
    }

    assert_eq!(mirror.json("fetch lichess:@Alder --out fetched").len(), 1);
    assert_eq!(mirror.json("games fetched").len(), 3);
    mirror.fails("games lichess:@nobody", &["lichess:@nobody", "no account"]);
}

#[test]
fn s3_objects_and_prefixes_are_streamed_and_resumed() {
    let mirror = Mirror::new();
    let entry = "<LastModified>2022-01-01T00:00:00Z</LastModified><Size>1</Size>";
    let listing = format!(
        "<ListBucketResult>\
         <Contents><Key>{JANUARY}</Key>{entry}</Contents>\
         <Contents><Key>counts.txt</Key>{entry}</Contents>\
         </ListBucketResult>"
    );
    mirror.server.put("/dumps?list-type=2", listing);
    for source in [format!("s3://dumps/{JANUARY}"), "s3://dumps/".into()] {
        mirror.server.set_faults(&[Fault::None, Fault::DropAfter(1000), Fault::DropAfter(1000)]);
        let mut command = mirror.sandbox.command(&format!("games {source} --json --config mirror.toml"));
        // With static keys and an endpoint, the client contacts no other host.
        command.env_clear().envs([
            ("AWS_ACCESS_KEY_ID", "key"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_ENDPOINT_URL", &mirror.server.url),
        ]);
        assert_eq!(lines(&stdout_of(&mut command)), mirror.january_games());
        assert!(mirror.server.offsets().contains(&1000));
        for request in &mirror.server.state().requests {
            assert_contains(request, "aws4-hmac-sha256 credential=key/");
        }
    }
}
