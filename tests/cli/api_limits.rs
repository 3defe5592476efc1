//! The query service's limits, and its shutdown.

use std::{
    fs::File,
    io::{Cursor, Read, Write},
    net::TcpStream,
    process::Command,
    sync::Arc,
};

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use chessprint_dataset::pack_frames;
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};
use reqwest::blocking::Body;

use crate::{
    query_service::{QueryService, TOKEN},
    support::{Sandbox, assert_contains, game_between, simulated_month, wait_until},
};

const GAME: &str = "1. e4 e5 2. Nf3 Nc6";

fn start(flags: &str) -> (Sandbox, QueryService) {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery");
    sandbox.json("train outcome --data data --out outcome --steps 2");
    let service = QueryService::start(&sandbox, &format!("--gallery gallery --outcome outcome {flags}"));
    (sandbox, service)
}

/// A request that has a place in the queue, and has not sent its body.
fn begin_request(service: &QueryService) -> TcpStream {
    let admitted = service.metric("api_requests_admitted");
    let mut stream = TcpStream::connect(&service.address).unwrap();
    let length = game_between("alder", "birch", GAME).len();
    let head = format!(
        "POST /v1/identify HTTP/1.0\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {length}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    wait_until(|| service.metric("api_requests_admitted") > admitted);
    stream
}

fn finish_request(mut stream: TcpStream) -> String {
    stream.write_all(game_between("alder", "birch", GAME).as_bytes()).unwrap();
    response(stream)
}

fn response(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn what_is_too_large_gets_413() {
    let (sandbox, service) = start(
        "--set api.max_body_mib=1 --set api.max_unpacked_mib=2 --set api.max_games=10 --set api.max_positions=20",
    );
    let one_game = game_between("alder", "birch", GAME);
    let padded = |bytes: usize| format!("{one_game}{one_game}{}", " ".repeat(bytes - 2 * one_game.len()));
    let packed = |text: &str| {
        let mut frames = Vec::new();
        pack_frames(text.as_bytes(), 1 << 19, 1, &mut frames).unwrap();
        frames
    };
    assert_eq!(service.lines("identify", padded(1 << 20)).len(), 2);
    service.refuses("identify", padded((1 << 20) + 1), 413, "over 1 MiB");
    service.refuses("identify", Body::new(Cursor::new(padded(20 << 20))), 413, "over 1 MiB");
    assert_eq!(service.lines("identify", packed(&padded(2 << 20))).len(), 2);
    for route in ["identify", "identify?allow-partial", "predict/outcome"] {
        service.refuses(route, packed(&padded((2 << 20) + 1)), 413, "unpack to more than 2 MiB");
    }

    let moves: ArrayRef = Arc::new(StringArray::from(vec![format!("{GAME}{}", " ".repeat(3 << 20))]));
    let table = RecordBatch::try_from_iter([("movetext", moves)]).unwrap();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let file = File::create(sandbox.path("games.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, table.schema(), Some(properties)).unwrap();
    writer.write(&table).unwrap();
    writer.close().unwrap();
    service.refuses("identify", sandbox.read("games.parquet"), 413, "unpack to more than 2 MiB");

    service.lines("identify", simulated_month("2022-06", 10));
    service.refuses("identify", simulated_month("2022-06", 11), 413, "more than 10 games");
    service.lines("identify?max-games=10", simulated_month("2022-06", 11));
    assert_eq!(service.lines("predict/outcome", one_game.repeat(5)).len(), 5);
    service.refuses("predict/outcome", one_game.repeat(6), 413, "more than 20 positions");
    service.refuses("identify?top=101", one_game, 413, "at most 100");
}

#[test]
fn a_full_queue_gets_429_and_a_stop_finishes_what_was_taken() {
    let (_sandbox, mut service) = start("--set api.concurrency=1 --set api.queue=1");
    let game = game_between("alder", "birch", GAME);
    let waiting = begin_request(&service);
    let leaving = begin_request(&service);
    service.refuses("identify", game.clone(), 429, "the queue is full");
    drop(leaving);
    wait_until(|| service.metric("api_requests_admitted") == 1.0);
    service.lines("identify", game);

    assert!(Command::new("kill").arg(service.process.id().to_string()).status().unwrap().success());
    assert_contains(&finish_request(waiting), "200 OK");
    assert_eq!(service.process.exit_status(), Some(0));
}

#[test]
fn a_request_that_takes_too_long_gets_429_and_gives_up_its_place() {
    let (_sandbox, service) = start("--set api.timeout_seconds=2");
    let refusal = response(begin_request(&service));
    assert_contains(&refusal, "429");
    assert_contains(&refusal, "retry-after: 1");
    assert_eq!(service.metric("api_requests_admitted"), 0.0);
}
