//! The query service answers as the commands do, also while its gallery changes.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use reqwest::{Certificate, blocking::Client};
use serde_json::Value;

use crate::{
    query_service::{QueryService, TOKEN, send},
    services::tls_flags,
    support::{
        FAILURE, Sandbox, USAGE_ERROR, array, assert_agree, assert_contains, assert_lacks, game_between,
        lines, simulated_month, stdout_of, text, wait_until,
    },
};

/// With a gallery, and in `asked.pgn` six later games and one with an illegal move.
fn with_gallery() -> Sandbox {
    let sandbox = Sandbox::with_model();
    sandbox.json("enroll --data data --model run --out gallery");
    sandbox.write(
        "asked.pgn",
        game_between("unlogged", "birch", "1. e4 e5 2. Ke3") + &simulated_month("2022-06", 6),
    );
    sandbox
}

/// Each has all the keys of the other.
#[track_caller]
fn assert_same(expected: &[Value], found: &[Value]) {
    assert_agree(expected, found);
    assert_agree(found, expected);
}

#[test]
fn requests_at_once_get_the_lines_of_the_commands_and_leave_no_game_in_the_log() {
    let sandbox = with_gallery();
    sandbox.json("train moves --data data --style run --out moves --steps 30");
    sandbox.json("train outcome --data data --out outcome --steps 5");
    let service = QueryService::start(&sandbox, "--gallery gallery --moves moves --outcome outcome");
    let player = text(&sandbox.first_row("identify asked.pgn --gallery gallery")["player"]);
    let cases = [
        ("identify", "identify asked.pgn --gallery gallery"),
        (
            "identify?top=2&prior=0.1&max_games=3",
            "identify asked.pgn --gallery gallery --top 2 --prior 0.1 --max-games 3",
        ),
        ("similar?player=NAME&top=3", "similar asked.pgn --gallery gallery --player NAME --top 3"),
        ("similar?player=NAME", "similar --gallery gallery --player NAME"),
        ("predict/moves?top=1", "predict moves asked.pgn --model moves --top 1"),
        ("predict/moves?top=1&gallery", "predict moves asked.pgn --model moves --gallery gallery --top 1"),
        (
            "predict/moves?moves=e4+e5&as=NAME&rating=1500",
            "predict moves --moves e4,e5 --model moves --gallery gallery --as NAME --rating 1500",
        ),
        ("predict/outcome", "predict outcome asked.pgn --model outcome"),
        ("predict/outcome?every-ply=true", "predict outcome asked.pgn --model outcome --every-ply"),
    ];
    thread::scope(|scope| {
        for (route, command) in cases {
            let route = route.replace("NAME", &player);
            let body = if command.contains("asked.pgn") { sandbox.read("asked.pgn") } else { Vec::new() };
            let words = command.replace("NAME", &player);
            let mut process = sandbox.command("--json");
            let expected =
                lines(&stdout_of(process.args(words.split(' ').map(|word| word.replace(',', " ")))));
            let service = &service;
            scope.spawn(move || {
                for _ in 0..5 {
                    assert_same(&expected, &service.lines(&route, body.clone()));
                }
            });
        }
    });
    assert_eq!(service.metric("api_requests_total{route=\"/v1/identify\",status=\"200\"}"), 10.0);
    assert_eq!(service.metric("api_request_seconds_count{route=\"/v1/predict/moves\"}"), 15.0);
    service.refuses("predict/moves?moves=e4&as=unlogged", "", 400, "is not enrolled");
    let log = sandbox.read_text("api.log");
    for secret in ["unlogged", "Ke3", &player, TOKEN] {
        assert_lacks(&log, secret);
    }
}

#[test]
fn verify_takes_two_parts_in_any_form() {
    let sandbox = with_gallery();
    let service = QueryService::start(&sandbox, "--gallery gallery");
    let player = text(&sandbox.first_row("identify asked.pgn --gallery gallery")["player"]);
    let dump = format!("dumps/{}", sandbox.list("dumps").iter().find(|name| name.ends_with(".zst")).unwrap());
    let ask = |parts: &[(&str, &str)]| {
        let mut body = Vec::new();
        for (name, file) in parts {
            body.extend(format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n").bytes());
            body.extend(sandbox.read(file));
            body.extend(b"\r\n");
        }
        body.extend(b"--edge--\r\n");
        let request = service.post(&format!("verify?player={player}&other={player}")).bearer_auth(TOKEN);
        send(request.header("content-type", "multipart/form-data; boundary=edge").body(body))
    };
    let expected = sandbox
        .json(&format!("verify asked.pgn {dump} --gallery gallery --player {player} --other {player}"));
    assert_same(&expected, array(&ask(&[("a", "asked.pgn"), ("b", &dump)]).1));
    assert_same(&expected, array(&ask(&[("second", &dump), ("first", "asked.pgn")]).1));
    assert_eq!(ask(&[("first", "asked.pgn")]).0, 400);
    assert_eq!(ask(&[("a", "asked.pgn"); 3]).0, 400);
    service.refuses("verify", sandbox.read("asked.pgn"), 400, "multipart/form-data");
}

#[test]
fn a_wrong_request_is_told_why_in_json() {
    let sandbox = with_gallery();
    sandbox.fails("serve api --gallery gallery", USAGE_ERROR, &["a token"]);
    sandbox.fails("serve api --gallery missing --insecure", FAILURE, &["missing does not exist"]);
    let service = QueryService::start(&sandbox, "--gallery gallery");
    let games = || sandbox.read("asked.pgn");
    assert_eq!(send(service.post("identify").body(games())).0, 401);
    assert_eq!(
        send(service.post("identify").bearer_auth("another-token-of-some-length").body(games())).0,
        401
    );
    assert_eq!(send(service.get("/v1/identify")).0, 405);
    service.refuses("nothing", "", 404, "no such route");
    service.refuses("predict/moves", games(), 404, "without --moves");
    service.refuses("identify", "", 400, "the body is empty");
    service.refuses("identify", &b"\0\x01 no games"[..], 400, "cannot read the input");
    service.refuses("identify", sandbox.path("asked.pgn").display().to_string(), 400, "the input");
    service.refuses("identify?cache=folder", games(), 400, "--cache");
    service.refuses("identify?top=0", games(), 400, "--top");
    service.refuses("identify?prior=NaN", games(), 400, "prior");
    service.refuses("identify?encoding=morse", games(), 400, "morse");
    service.refuses("similar?player=nobody", "", 400, "is not enrolled");

    let (_, description) = send(service.get("/openapi.json"));
    assert_eq!(description["paths"].as_object().unwrap().len(), 5);
    assert_contains(&text(&description["info"]["description"]), "a lead, and not proof");
    assert_eq!(service.get("/healthz").send().unwrap().status(), 200);
    assert_eq!(service.get("/metrics").send().unwrap().status(), 401);
}

#[test]
fn the_gallery_changes_under_load_with_no_failed_request() {
    let sandbox = with_gallery();
    sandbox.json("train moves --data data --style run --out moves --steps 2");
    let service =
        QueryService::start(&sandbox, "--gallery gallery --moves moves --set api.reload_seconds=0.2");
    let names: Vec<_> = sandbox.json("players gallery").iter().map(|row| text(&row["player"])).collect();
    let games = sandbox.read("asked.pgn");
    let is_done = AtomicBool::new(false);
    let keep_asking = |route: &str| {
        while !is_done.load(Ordering::Relaxed) {
            let body = if route.starts_with("similar") { Vec::new() } else { games.clone() };
            assert!(!service.lines(route, body).is_empty());
        }
    };
    let similar = format!("similar?player={}", names[19]);
    thread::scope(|scope| {
        for route in ["identify", "predict/moves?gallery&max-games=2", &similar] {
            scope.spawn(|| keep_asking(route));
        }
        let changes = scope.spawn(|| {
            for name in &names[..5] {
                sandbox.json(&format!("forget {name} --gallery gallery"));
            }
            sandbox.json("enroll asked.pgn --merge --out gallery");
            sandbox.json("forget birch --gallery gallery");
            sandbox.json(&format!("forget {} --gallery gallery", names[5]));
            wait_until(|| service.metric("gallery_players") == 14.0);
        });
        let changed = changes.join();
        is_done.store(true, Ordering::Relaxed);
        changed.unwrap();
    });
    let expected = sandbox.json("identify asked.pgn --gallery gallery");
    assert_same(&expected, &service.lines("identify", games.clone()));

    let manifest = sandbox.read("gallery/gallery.json");
    sandbox.write("gallery/gallery.json", "cut off");
    wait_until(|| service.metric("gallery_stale") == 1.0);
    assert_same(&expected, &service.lines("identify", games));
    sandbox.write("gallery/gallery.json", manifest);
    wait_until(|| service.metric("gallery_stale") == 0.0);
}

#[test]
fn with_tls_a_client_of_http_1_gets_through() {
    let sandbox = with_gallery();
    let service =
        QueryService::start(&sandbox, &format!("--gallery gallery {}", tls_flags(&sandbox, "ours")));
    let client = Client::builder()
        .no_proxy()
        .http1_only()
        .tls_certs_only([Certificate::from_pem(&sandbox.read("ours.pem")).unwrap()])
        .resolve("chessprint", service.address.parse().unwrap());
    let port = service.address.rsplit(':').next().unwrap();
    let request = client.build().unwrap().post(format!("https://chessprint:{port}/v1/identify"));
    assert_eq!(send(request.bearer_auth(TOKEN).body(sandbox.read("asked.pgn"))).0, 200);
    assert!(service.get("/healthz").send().is_err());
}
