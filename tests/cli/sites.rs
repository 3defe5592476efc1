//! `hf:` and `chesscom:`, and taking turns at Lichess.

use chessprint_store::{WriterLock, folder::Kind};
use serde_json::json;

use crate::{
    mock_server::{Fault, MockServer, sha256},
    parquet_copy::to_parquet,
    support::{FAILURE, Sandbox, assert_contains, column, game_between, simulated_month, wait_until},
};

const LISTING: &str = "/api/datasets/Lichess/standard-chess-games/tree/main/data/year=2022/month=01";
const FILES: &str = "/datasets/Lichess/standard-chess-games/resolve/main";

/// A server that `--config sites.toml` puts in the place of every site.
fn serve(sandbox: &Sandbox) -> MockServer {
    let server = MockServer::start();
    let url = &server.url;
    let settings = format!(
        "[sources]\nhf_api = '{url}'\nchesscom_api = '{url}'\nlichess_dumps = '{url}/dumps'\n\
         retry_seconds = 0.001\nthrottled_seconds = 0.01\ncontact = 'club@example.org'"
    );
    sandbox.write("sites.toml", settings);
    server
}

/// Serves a month as two files on two pages, and ingests the same games from PGN as `expected`. Returns the files.
fn serve_hub(sandbox: &Sandbox, server: &MockServer) -> Vec<Vec<u8>> {
    let mut files = Vec::new();
    let mut all_games = String::new();
    for (index, month) in ["2022-01", "2022-02"].into_iter().enumerate() {
        let pgn = simulated_month(month, 300);
        let file = to_parquet(&pgn, 100);
        let path = format!("data/year=2022/month=01/train-{index:05}-of-00002.parquet");
        let page = json!([{"type": "file", "path": path, "size": file.len(), "lfs": {"oid": sha256(&file)}}]);
        server.put(&format!("{LISTING}{}", ["", "?cursor=a"][index]), page.to_string());
        server.put(&format!("/storage/{index}.parquet"), file.clone());
        server.state().redirects.insert(format!("{FILES}/{path}"), format!("/storage/{index}.parquet"));
        files.push(file);
        all_games += &pgn;
    }
    server.state().next_pages.insert(LISTING.into(), format!("{}{LISTING}?cursor=a", server.url));
    sandbox.write("games.pgn", all_games);
    sandbox.json("ingest games.pgn --out expected");
    files
}

#[test]
fn a_census_of_the_hub_fetches_a_few_columns_and_asks_the_hub_once_for_each_file() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox);
    let size = serve_hub(&sandbox, &server).concat().len();
    sandbox.json("ingest hf:2022-01 --stage census --out data --config sites.toml");
    assert!(server.state().bytes_sent < size / 10);
    assert_eq!(server.state().requests.iter().filter(|request| request.starts_with(FILES)).count(), 2);

    let faults = [Fault::Status(429), Fault::None, Fault::DropAfter(9), Fault::None, Fault::Status(503)];
    server.set_faults(&faults);
    sandbox.json("ingest hf:2022-01 --out data --config sites.toml");
    assert_eq!(sandbox.fingerprint("data"), sandbox.fingerprint("expected"));
    sandbox.fails("games hf:2022-02 --config sites.toml", FAILURE, &["hf:2022-02", "404"]);
}

#[test]
fn the_hub_gives_the_same_games_when_fetched_or_cached_or_without_ranges() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox);
    serve_hub(&sandbox, &server);
    let fetched = sandbox.json("fetch hf:2022-01 --out fetched --config sites.toml");
    assert_eq!(fetched.len(), 2);
    sandbox.json("ingest fetched --out a");
    sandbox.json("ingest hf:2022-01 --cache cache --out b --config sites.toml");
    server.state().ignores_ranges = true;
    sandbox.json("ingest hf:2022-01 --out c --config sites.toml");
    for data in ["a", "b", "c"] {
        assert_eq!(sandbox.fingerprint(data), sandbox.fingerprint("expected"), "{data}");
    }
}

#[test]
fn a_file_with_another_checksum_is_refused_and_its_census_is_not_kept() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox);
    let whole = serve_hub(&sandbox, &server).remove(0);
    let mut changed = whole.clone();
    let name = changed.windows(9).position(|bytes| bytes == b"simulated").unwrap();
    changed[name] = b'x';
    server.put("/storage/0.parquet", changed);
    sandbox.fails("ingest hf:2022-01 --out data --config sites.toml", FAILURE, &["train-00000", "SHA-256"]);
    assert_eq!(sandbox.list("data/stages").iter().filter(|name| name.ends_with(".census")).count(), 1);

    server.put("/storage/0.parquet", whole);
    sandbox.json("ingest hf:2022-01 --out data --config sites.toml");
    assert_eq!(sandbox.fingerprint("data"), sandbox.fingerprint("expected"));
}

#[test]
fn an_account_on_chess_com_is_read_month_by_month() {
    let sandbox = Sandbox::new();
    let server = serve(&sandbox);
    let path = "/pub/player/alder/games";
    let archives = ["2023/12", "2024/01"].map(|month| format!("{}{path}/{month}", server.url));
    server.put(&format!("{path}/archives"), json!({"archives": archives}).to_string());
    let game =
        |opponent| json!({"pgn": game_between("Alder", opponent, "1. e4"), "white": {"username": "Alder"}});
    server.put(
        &format!("{path}/2023/12"),
        json!({"games": [game("birch"), {"rules": "bughouse"}]}).to_string(),
    );
    server.put(&format!("{path}/2024/01"), json!({"games": [game("cedar"), game("elm")]}).to_string());

    server.set_faults(&[Fault::None, Fault::Status(429), Fault::DropAfter(20)]);
    assert_eq!(
        column(&sandbox.json("games chesscom:@Alder --config sites.toml"), "black"),
        ["birch", "cedar", "elm"]
    );
    assert_contains(&server.state().requests[0], "(contact: club@example.org)");
    server.set_faults(&[]);
    assert_eq!(
        column(&sandbox.json("games chesscom:@Alder --max-games 1 --config sites.toml"), "black"),
        ["elm"]
    );
    assert_eq!(server.state().requests.len(), 2);
    sandbox.fails("games chesscom:@nobody --config sites.toml", FAILURE, &["no account"]);
}

#[test]
fn a_part_asks_lichess_nothing_until_it_has_a_turn() {
    let sandbox = Sandbox::with_dataset();
    let server = serve(&sandbox);
    server.mirror(&sandbox, "2022");
    let census = "ingest lichess:2022-01..2022-03 --out shared --stage census --config sites.toml";
    sandbox.json(&format!("{census} --part 0/3"));
    let take_turn =
        || WriterLock::wait_for_turn(&sandbox.location("shared"), Kind::Data, "download", 2).unwrap();
    let mut turns = vec![take_turn(), take_turn()];

    server.set_faults(&[]);
    let log = std::fs::File::create(sandbox.path("log")).unwrap();
    let mut part = sandbox.command(&format!("{census} --part 1/3")).stderr(log).spawn().unwrap();
    wait_until(|| sandbox.read_text("log").contains("waiting for a turn"));
    assert!(server.state().requests.is_empty());
    turns.pop();
    assert!(part.wait().unwrap().success());
}
