//! The three services as separate processes, as on a cluster.

use std::io::{BufRead, BufReader};

use crate::support::{Sandbox, TINY};

#[test]
fn separate_services_train_the_same_model_and_refuse_strangers() {
    let sandbox = Sandbox::with_dataset();
    sandbox.json(&format!("train style --data data --out local --steps 30 {TINY}"));
    sandbox.json("ingest dumps --until 2022-02 --out other");
    sandbox.write("wrong", "0123456789abcdef0123456789abcdef");

    let mut coordinator = sandbox.spawn(&format!(
        "serve coordinator style --data data --out run --steps 30 {TINY} --listen 127.0.0.1:0"
    ));
    let line = BufReader::new(coordinator.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let address = format!("--coordinator {}", line.rsplit(' ').next().unwrap());
    sandbox.fails(&format!("serve worker {address}"), 2, &["a token is needed"]);
    sandbox.fails(&format!("serve worker {address} --token-file wrong"), 1, &["token is missing or wrong"]);
    sandbox.fails(&format!("train style --data data --out run --steps 30 {TINY}"), 1, &["another process"]);
    let peer = format!("{address} --token-file run/token");
    let refused = sandbox.command(&format!("serve ingest --data other {peer}")).output().unwrap();
    assert!(String::from_utf8(refused.stderr).unwrap().contains("another dataset"));

    // The worker comes first, and waits.
    let (worker, ingest) = (
        sandbox.spawn(&format!("serve worker {peer}")),
        sandbox.spawn(&format!("serve ingest --data data {peer}")),
    );
    for mut service in [worker, ingest, coordinator] {
        assert!(service.0.wait().unwrap().success());
    }
    assert!(sandbox.read("run/model.safetensors") == sandbox.read("local/model.safetensors"));
}
