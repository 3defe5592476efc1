//! What programs may rely on: the commands, their flags, the settings and the keys of each JSON line. These may only grow.
//! `UPDATE_EXPECT=1 cargo test snapshots` rewrites tests/snapshots.

use std::collections::BTreeSet;

use expect_test::expect_file;
use serde_json::Value;

use crate::{
    lc0::with_network,
    moves::SMALL,
    server::Server,
    support::{Sandbox, TINY, lines, succeeded, text, wait_until},
};

/// The help of a command and of all below it.
fn help(sandbox: &Sandbox, command: &str) -> String {
    let own =
        succeeded(sandbox.command(&format!("{command} --help")).env("COLUMNS", "100").output().unwrap()).0;
    let listed =
        own.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names =
        listed.filter_map(|line| line[2..].split(' ').next()).filter(|name| !["", "help"].contains(name));
    let below: String = names.map(|name| help(sandbox, &format!("{command} {name}"))).collect();
    let own: String = own.lines().map(|line| line.trim_end().replace(".exe", "") + "\n").collect();
    format!("$ chessprint{command} --help\n{own}\n{below}")
}

fn keys(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        // Which phases there are depends on the moment.
        Value::Object(fields) if !path.ends_with("phases") && !fields.is_empty() => {
            fields
                .iter()
                .for_each(|(key, value)| keys(value, format!("{path}.{key}").trim_start_matches('.'), found));
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().for_each(|item| keys(item, &format!("{path}[]"), found));
        }
        _ => drop(found.insert(path.into())),
    }
}

/// A line for each kind of row.
fn shapes(command: &str, rows: &[Value]) -> String {
    let shape = |row: &Value| {
        let mut found = BTreeSet::new();
        keys(row, "", &mut found);
        let table = row["table"].as_str().map(|table| format!("({table}) ")).unwrap_or_default();
        format!("  {table}{}\n", Vec::from_iter(found).join(" "))
    };
    let name: Vec<_> = command.split(" --set").next().unwrap().split_whitespace().collect();
    format!("{}\n{}", name.join(" "), String::from_iter(rows.iter().map(shape).collect::<BTreeSet<_>>()))
}

#[test]
fn the_help_is_as_recorded() {
    expect_file!["../snapshots/help.txt"].assert_eq(&help(&Sandbox::new(), ""));
}

#[test]
fn the_manual_and_the_completions_know_every_flag() {
    let sandbox = Sandbox::new();
    let (help, manual, bash) = (
        help(&sandbox, ""),
        sandbox.text("manual").0.replace(r"\-", "-"),
        sandbox.text("completions bash").0,
    );
    let flags: BTreeSet<_> = help
        .lines()
        .filter_map(|line| line.split_whitespace().next().filter(|word| word.starts_with("--")))
        .collect();
    assert!(flags.len() > 50);
    for flag in flags {
        assert!(manual.contains(flag) && bash.contains(flag), "{flag}");
    }
    let version = sandbox.text("--version").0;
    assert!(version.contains("(commit ") && version.contains("cuda") == cfg!(feature = "cuda"), "{version}");
}

#[test]
fn the_keys_of_each_json_line_are_as_recorded() {
    let (sandbox, server) = (with_network(Sandbox::with_dataset()), Server::start());
    server.mirror(&sandbox, "2022");
    sandbox.write("a.pgn", "[White \"a\"]\n[Black \"b\"]\n\n1. e4 e5 1-0\n\n[White \"b\"]\n\n1. e5 1-0\n");
    let player = text(&sandbox.json("players data")[0]["player"]);
    let commands = format!(
        "config
         fetch lichess:2022-01 --out fetched --set sources.lichess_dumps={}/dumps
         games a.pgn
         ingest dumps --out parts --stage census
         ingest dumps --out parts --stage select
         ingest a.pgn --select all --out parts-2
         players data
         run dumps --out all --steps 4 {TINY}
         train moves --data data --style all --base net.pb --out moves --steps 4 {SMALL}
         train outcome --data data --out outcome --steps 4 --set batch.examples=8
         evaluate all --part 0/2
         evaluate moves --set evaluate.positions=100
         evaluate outcome
         reproduce --data data --out table --steps 1 --set model.outcome.cells=2 --set validate.batches=1
         compare all
         enroll dumps --model all --out gallery --part 0/2
         enroll dumps --model all --out gallery
         identify a.pgn --gallery gallery
         verify a.pgn a.pgn --model all --player a --other b
         similar a.pgn --gallery gallery --player a
         predict moves a.pgn --model moves --gallery gallery
         predict outcome a.pgn --model outcome --every-ply
         mimic dumps --base net.pb --out mimic --set train.steps=2 --player {player}
         export gallery --out a.csv
         encode data --model all --out a.safetensors --set preset=compact --player {player}
         bench --repeats 1 {TINY}
         bench --profile --device emulated {TINY}
         doctor --device cpu
         wait --data data
         completions bash
         manual",
        server.url
    );
    let mut all: String = commands.lines().map(|command| shapes(command, &sandbox.json(command))).collect();
    all += &shapes("uci", &lines(&sandbox.uci("--model net.pb --json", "isready").concat()));

    let _running = sandbox.spawn(&format!("train style --data data --out live --steps 10000000 {TINY}"));
    wait_until(|| sandbox.steps("live").len() > 60);
    all += &shapes("status", &sandbox.json("status live"));
    expect_file!["../snapshots/json.txt"].assert_eq(&all);
}
