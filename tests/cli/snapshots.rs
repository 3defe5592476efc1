//! What programs may rely on: the commands, their flags, the settings and the keys of each JSON line. These may only grow.
//! `UPDATE_EXPECT=1 cargo test snapshots` rewrites tests/snapshots.

use std::collections::BTreeSet;

use expect_test::expect_file;
use serde_json::Value;

use crate::{
    mock_server::MockServer,
    moves::SMALL,
    support::{Sandbox, TINY, assert_contains, lines, stdout_of, text, wait_until},
};

/// The names that a help text lists under "Commands:", but for `help` itself.
fn subcommands(help: &str) -> Vec<&str> {
    help.lines()
        .skip_while(|&line| line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line[2..].split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect()
}

/// The help of a command and of all its subcommands. `command` is empty or begins with a space.
fn help(sandbox: &Sandbox, command: &str) -> String {
    let own = stdout_of(sandbox.command(&format!("{command} --help")).env("COLUMNS", "100"));
    let mut all = format!("$ chessprint{command} --help\n");
    for line in own.lines() {
        all += &line.trim_end().replace(".exe", "");
        all.push('\n');
    }
    all.push('\n');
    for name in subcommands(&own) {
        all += &help(sandbox, &format!("{command} {name}"));
    }
    all
}

/// Adds the path of each leaf of `value` to `paths`, such as `matches[].score`.
fn collect_key_paths(value: &Value, path: &str, paths: &mut BTreeSet<String>) {
    match value {
        // The keys of `phases` depend on timing, so it counts as a leaf.
        Value::Object(fields) if !path.ends_with("phases") && !fields.is_empty() => {
            for (key, field) in fields {
                collect_key_paths(field, format!("{path}.{key}").trim_start_matches('.'), paths);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for item in items {
                collect_key_paths(item, &format!("{path}[]"), paths);
            }
        }
        _ => {
            paths.insert(path.into());
        }
    }
}

/// A line with the row's table, if it has one, and its keys.
fn row_schema(row: &Value) -> String {
    let mut paths = BTreeSet::new();
    collect_key_paths(row, "", &mut paths);
    let table = row["table"].as_str().map(|table| format!("({table}) ")).unwrap_or_default();
    format!("  {table}{}\n", Vec::from_iter(paths).join(" "))
}

/// The command up to its first `--set`, and then a line for each kind of row that it printed.
fn output_schema(command: &str, rows: &[Value]) -> String {
    let words: Vec<_> = command.split(" --set").next().unwrap().split_whitespace().collect();
    let schemas: BTreeSet<_> = rows.iter().map(row_schema).collect();
    format!("{}\n{}", words.join(" "), String::from_iter(schemas))
}

#[test]
fn the_help_is_as_recorded() {
    expect_file!["../snapshots/help.txt"].assert_eq(&help(&Sandbox::new(), ""));
}

#[test]
fn the_manual_and_the_completions_know_every_flag() {
    let sandbox = Sandbox::new();
    let help = help(&sandbox, "");
    let manual = sandbox.stdout("manual").replace(r"\-", "-");
    let completions = sandbox.stdout("completions bash");
    let flags: BTreeSet<_> = help
        .lines()
        .filter_map(|line| line.split_whitespace().next().filter(|word| word.starts_with("--")))
        .collect();
    assert!(flags.len() > 50);
    for flag in flags {
        assert!(manual.contains(flag), "the manual lacks {flag}");
        assert!(completions.contains(flag), "the completions lack {flag}");
    }
    let version = sandbox.stdout("--version");
    assert_contains(&version, "(commit ");
    assert_eq!(version.contains("cuda"), cfg!(feature = "cuda"), "{version}");
}

/// One command to a line, each of which may use what those before it wrote.
fn json_commands(mirror_url: &str, player: &str) -> String {
    format!(
        "config
         fetch lichess:2022-01 --out fetched --set sources.lichess_dumps={mirror_url}/dumps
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
         predict moves a.pgn --model moves --pgn annotated.pgn
         predict outcome a.pgn --model outcome --every-ply
         mimic dumps --base net.pb --out mimic --set train.steps=2 --player {player}
         forget a --gallery gallery
         export gallery --out a.csv
         encode data --model all --out a.safetensors --set preset=compact --player {player}
         embed --data data --model all --out a.arrow
         evaluate --vectors a.arrow --data data --out scored --quick
         bench --repeats 1 {TINY}
         bench --profile --device emulated {TINY}
         doctor --device cpu
         wait --data data
         completions bash
         manual"
    )
}

#[test]
fn the_keys_of_each_json_line_are_as_recorded() {
    let sandbox = Sandbox::with_dataset().with_lc0_network();
    let server = MockServer::start();
    server.mirror(&sandbox, "2022");
    sandbox.write("a.pgn", "[White \"a\"]\n[Black \"b\"]\n\n1. e4 e5 1-0\n\n[White \"b\"]\n\n1. e5 1-0\n");
    let player = text(&sandbox.first_row("players data")["player"]);

    let mut snapshot = String::new();
    for command in json_commands(&server.url, &player).lines() {
        snapshot += &output_schema(command, &sandbox.json(command));
    }
    snapshot += &output_schema("uci", &lines(&sandbox.uci("--model net.pb --json", "isready").concat()));

    let _running = sandbox.spawn(&format!("train style --data data --out live --steps 10000000 {TINY}"));
    wait_until(|| sandbox.steps("live").len() > 60);
    snapshot += &output_schema("status", &sandbox.json("status live"));
    expect_file!["../snapshots/json.txt"].assert_eq(&snapshot);
}
