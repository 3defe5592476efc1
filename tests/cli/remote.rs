//! Sources on servers, and `fetch`.

use serde_json::{Value, json};

use crate::{
    server::{Fault, Server},
    support::{Sandbox, lines, succeeded},
};

const JANUARY: &str = "lichess_db_standard_rated_2022-01.pgn.zst";

/// The simulated dumps, served as Lichess serves its own.
struct Mirror {
    sandbox: Sandbox,
    server: Server,
}

impl Mirror {
    fn new() -> Self {
        let (sandbox, server) = (Sandbox::with_dataset(), Server::start());
        server.mirror(&sandbox, "2022");
        let url = &server.url;
        let settings = format!(
            "lichess_dumps = '{url}/dumps/'\nlichess_api = '{url}'\nretry_seconds = 0.001\nthrottled_seconds = 0.1\nretries = 3"
        );
        sandbox.write("mirror.toml", format!("[sources]\n{settings}"));
        Self { sandbox, server }
    }

    fn json(&self, words: &str) -> Vec<Value> {
        self.sandbox.json(&format!("{words} --config mirror.toml"))
    }

    /// Warnings of retries may come before the error.
    #[track_caller]
    fn fails(&self, words: &str, parts: &[&str]) {
        let output = self.sandbox.command(&format!("{words} --config mirror.toml")).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1)
                && parts.iter().all(|part| log.lines().last().unwrap().contains(part)),
            "{log}"
        );
    }

    fn january(&self) -> Vec<Value> {
        self.sandbox.json("games dumps/simulated_2022-01.pgn.zst")
    }

    fn has_the_same_games(&self, data: &str) -> bool {
        self.sandbox.read(&format!("{data}/games-00000.arrow")) == self.sandbox.read("data/games-00000.arrow")
    }
}

#[test]
fn a_range_of_months_gives_the_same_dataset_as_its_files() {
    let mirror = Mirror::new();
    mirror.json("ingest lichess:2022-01..2022-03 --out streamed");
    assert!(mirror.has_the_same_games("streamed"));
    // Each file is looked at, and read by both passes.
    assert_eq!(mirror.server.offsets().len(), 9);

    mirror.server.misbehave(&[]);
    mirror.json("ingest lichess:2022-01..2022-03 --out cached --set sources.cache=cache");
    assert!(mirror.has_the_same_games("cached"));
    assert_eq!((mirror.server.offsets().len(), mirror.sandbox.list("cache").len()), (6, 3));

    mirror.fails("ingest lichess:2022-01..2022-04 --out missing", &["2022-04.pgn.zst", "404"]);
    assert!(!mirror.sandbox.path("missing").exists());
}

#[test]
fn a_dropped_connection_resumes_whether_or_not_ranges_are_honoured() {
    let mirror = Mirror::new();
    for (ignores_ranges, second_drop) in [(false, 2000), (true, 3000)] {
        mirror.server.state().ignores_ranges = ignores_ranges;
        let drops =
            [Fault::DropAfter(1000), Fault::Status(503), Fault::Status(429), Fault::DropAfter(second_drop)];
        mirror.server.misbehave(&[&[Fault::None][..], &drops].concat());
        assert_eq!(mirror.json("games lichess:2022-01"), mirror.january());
        assert_eq!(mirror.server.offsets(), [0, 0, 1000, 1000, 1000, 3000]);
    }
}

#[test]
fn a_failing_server_is_an_error_even_with_allow_partial() {
    let mirror = Mirror::new();
    mirror.server.misbehave(&[&[Fault::None, Fault::DropAfter(9000)][..], &[Fault::Status(500); 9]].concat());
    mirror.fails("games lichess:2022-01 --allow-partial", &[JANUARY, "byte 9000", "500", "after 4 tries"]);
    mirror.server.misbehave(&[Fault::None, Fault::DropAfter(9000), Fault::Changed]);
    mirror.fails("games lichess:2022-01 --allow-partial", &["changed on the server"]);
    mirror.server.misbehave(&[Fault::Status(403)]);
    mirror.fails("games lichess:2022-01", &["403"]);
}

#[test]
fn the_lists_are_checked_when_present() {
    let mirror = Mirror::new();
    mirror.server.put("/dumps/counts.txt", format!("{JANUARY} 151\n"));
    mirror.fails("games lichess:2022-01", &[JANUARY, "150 games", "counts.txt lists 151", "--allow-partial"]);
    mirror.server.state().files.remove("/dumps/counts.txt");
    mirror.server.put("/dumps/sha256sums.txt", format!("{} *{JANUARY}\n", "0".repeat(64)));
    mirror.fails("games lichess:2022-01", &[JANUARY, "SHA-256", "--allow-partial"]);
    mirror.fails("fetch lichess:2022-01 --out fetched", &[JANUARY, "SHA-256"]);
    assert!(!mirror.sandbox.path("fetched").exists());
    assert_eq!(mirror.json("games lichess:2022-01 --allow-partial"), mirror.january());
    mirror.server.state().files.remove("/dumps/sha256sums.txt");
    assert_eq!(mirror.json("games lichess:2022-01"), mirror.january());

    mirror.sandbox.write("dumps/counts.txt", "simulated_2022-02.pgn.zst 151\n");
    mirror.fails("games dumps", &["simulated_2022-02.pgn.zst", "counts.txt lists 151"]);
}

#[test]
fn fetch_resumes_verifies_and_repairs() {
    let mirror = Mirror::new();
    mirror.server.misbehave(&[Fault::None, Fault::DropAfter(5000), Fault::Status(403)]);
    mirror.fails("fetch lichess:2022-01 --out fetched", &["403"]);
    mirror.server.misbehave(&[]);
    let (out, log) =
        mirror.sandbox.text("fetch lichess:2022-01..2022-03 --out fetched --config mirror.toml --json");
    assert!(
        log.contains("still to download") && lines(&out).iter().all(|row| row["verified"] == true),
        "{log}"
    );
    assert_eq!(mirror.server.offsets(), [0, 0, 0, 5000, 0, 0]);

    let mut damaged = mirror.sandbox.read(&format!("fetched/{JANUARY}"));
    damaged[99] ^= 1;
    mirror.sandbox.write(&format!("fetched/{JANUARY}"), damaged);
    mirror.server.misbehave(&[]);
    assert_eq!(mirror.json("fetch lichess:2022-01..2022-03 --out fetched").len(), 3);
    assert_eq!(mirror.server.offsets().len(), 4);
    mirror.json("ingest fetched --out offline");
    assert!(mirror.has_the_same_games("offline") && mirror.sandbox.path("fetched/counts.txt").exists());
}

#[test]
fn fetch_checks_the_free_space_first() {
    let mirror = Mirror::new();
    mirror.server.state().claimed_size = Some(1 << 60);
    mirror.server.state().files.retain(|path, _| path.ends_with(".zst"));
    mirror.fails("fetch lichess:2022-01 --out fetched", &["1.00 EiB", "free"]);
    assert!(!mirror.sandbox.path("fetched").exists());
}

#[test]
fn an_account_is_exported_within_the_rules_and_resumed_by_time() {
    let mirror = Mirror::new();
    let game = |(time, moves)| {
        format!("{}\n", json!({"id": format!("game000{time}"), "createdAt": time, "moves": moves}))
    };
    let games = [(9, "e4"), (7, "d4"), (5, "c4")].map(game);
    mirror.server.put("/api/games/user/Alder?clocks=true", games.concat());
    mirror.server.put("/api/games/user/Alder?clocks=true&until=8", games[1..].join("\n"));
    mirror.server.misbehave(&[Fault::Status(429), Fault::DropAfter(games[0].len() + 9)]);
    let (out, log) = mirror.sandbox.text("games lichess:@Alder --config mirror.toml --json");
    assert_eq!(
        lines(&out).iter().map(|row| row["moves"][0].clone()).collect::<Vec<_>>(),
        ["e2e4", "d2d4", "c2c4"]
    );
    assert!(log.contains("(429); trying again in 0.1 s"), "{log}");
    let is_polite = |request: &String| {
        request.contains("user-agent: chessprint/") && request.contains("accept: application/x-ndjson")
    };
    assert!(mirror.server.state().requests.iter().all(is_polite));

    assert_eq!(mirror.json("fetch lichess:@Alder --out fetched").len(), 1);
    assert_eq!(mirror.json("games fetched").len(), 3);
    mirror.fails("games lichess:@nobody", &["lichess:@nobody", "no account"]);
}

#[test]
fn s3_objects_and_prefixes_are_streamed_and_resumed() {
    let mirror = Mirror::new();
    let entry = "<LastModified>2022-01-01T00:00:00Z</LastModified><Size>1</Size>";
    let listing = format!(
        "<ListBucketResult><Contents><Key>{JANUARY}</Key>{entry}</Contents><Contents><Key>counts.txt</Key>{entry}</Contents></ListBucketResult>"
    );
    mirror.server.put("/dumps?list-type=2", listing);
    for source in [format!("s3://dumps/{JANUARY}"), "s3://dumps/".into()] {
        mirror.server.misbehave(&[Fault::None, Fault::DropAfter(1000), Fault::DropAfter(1000)]);
        let mut command = mirror.sandbox.command(&format!("games {source} --json --config mirror.toml"));
        // With static keys and an endpoint, the client asks nobody else.
        command.env_clear().envs([
            ("AWS_ACCESS_KEY_ID", "key"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_ENDPOINT_URL", &mirror.server.url),
        ]);
        assert_eq!(lines(&succeeded(command.output().unwrap()).0), mirror.january());
        assert!(mirror.server.offsets().contains(&1000));
        assert!(
            mirror
                .server
                .state()
                .requests
                .iter()
                .all(|request| request.contains("aws4-hmac-sha256 credential=key/"))
        );
    }
}
