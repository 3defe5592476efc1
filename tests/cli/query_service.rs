//! Starting `serve api`, and asking it.

use std::{fs::File, process::Stdio};

use reqwest::blocking::{Body, Client, RequestBuilder};
use serde_json::Value;

use crate::support::{Running, Sandbox, assert_contains, wait_until};

pub const TOKEN: &str = "a-token-for-the-tests";

pub struct QueryService {
    pub process: Running,
    pub address: String,
    client: Client,
}

impl QueryService {
    /// Its log is the file `api.log`, at the most detailed level.
    pub fn start(sandbox: &Sandbox, flags: &str) -> Self {
        chessprint_store::s3::prepare_tls();
        let mut command = sandbox.command(&format!("serve api --listen 127.0.0.1:0 {flags}"));
        command.env("CHESSPRINT_TOKEN", TOKEN).env("CHESSPRINT_LOG", "chessprint=trace");
        let log = File::create(sandbox.path("api.log")).unwrap();
        let mut process = Running(command.stdout(Stdio::null()).stderr(log).spawn().unwrap());
        let address =
            || Some(sandbox.read_text("api.log").split_once("listens on ")?.1.split_once('\n')?.0.to_owned());
        wait_until(|| address().is_some() || process.has_exited());
        let address = address().unwrap_or_else(|| panic!("{}", sandbox.read_text("api.log")));
        Self { process, address, client: Client::builder().no_proxy().build().unwrap() }
    }

    /// Without the token.
    pub fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("http://{}{path}", self.address))
    }

    /// Without the token.
    pub fn post(&self, route: &str) -> RequestBuilder {
        self.client.post(format!("http://{}/v1/{route}", self.address))
    }

    /// The status and the JSON.
    pub fn ask(&self, route: &str, body: impl Into<Body>) -> (u16, Value) {
        send(self.post(route).bearer_auth(TOKEN).body(body))
    }

    #[track_caller]
    pub fn lines(&self, route: &str, body: impl Into<Body>) -> Vec<Value> {
        let (status, answer) = self.ask(route, body);
        assert_eq!(status, 200, "{route}: {answer}");
        answer.as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn refuses(&self, route: &str, body: impl Into<Body>, expected_status: u16, cause: &str) {
        let (status, answer) = self.ask(route, body);
        assert_eq!(status, expected_status, "{route}: {answer}");
        assert_contains(answer["error"].as_str().unwrap(), cause);
    }

    /// The value of a metric, which is named with its labels. 0 if there is none yet.
    pub fn metric(&self, name: &str) -> f64 {
        let metrics = self.get("/metrics").bearer_auth(TOKEN).send().unwrap().text().unwrap();
        let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("chessprint_{name} ")));
        value.map_or(0.0, |value| value.parse().unwrap())
    }
}

pub fn send(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    assert_eq!(response.headers()["content-type"], "application/json");
    (response.status().as_u16(), serde_json::from_slice(&response.bytes().unwrap()).unwrap())
}
