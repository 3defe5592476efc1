//! A small HTTP server on loopback that stands in for Lichess and S3, and injects faults.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use sha2::{Digest, Sha256};

use crate::support::Sandbox;

/// What goes wrong with one request for games.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// The connection closes after this many bytes of the body.
    DropAfter(usize),
    /// The response has this status and no body.
    Status(u16),
    /// The file has another ETag.
    Changed,
}

#[derive(Default)]
pub struct State {
    /// By path, or by path and query.
    pub files: HashMap<String, Vec<u8>>,
    /// Each request for games takes the next one.
    pub faults: VecDeque<Fault>,
    /// Whether the whole file is sent whatever the `Range` header says.
    pub ignores_ranges: bool,
    /// Sent as `Content-Length` in place of each file's real size.
    pub claimed_size: Option<u64>,
    /// The requests for games so far: each one's target, then its headers in lower case.
    pub requests: Vec<String>,
}

pub struct MockServer {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl MockServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::<Mutex<State>>::default();
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let response = respond(&stream, &mut state.lock().unwrap());
                // The client may stop reading, which must not block the next request.
                thread::spawn(move || stream.write_all(&response));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn put(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.state().files.insert(path.into(), bytes.into());
    }

    /// Serves the sandbox's simulated dumps under `/dumps`, with Lichess's lists and its file names for `year`.
    pub fn mirror(&self, sandbox: &Sandbox, year: &str) {
        let mut sums = String::new();
        let mut counts = String::new();
        for name in sandbox.list("dumps") {
            let bytes = sandbox.read(&format!("dumps/{name}"));
            let name = name.replace("simulated_2022", &format!("lichess_db_standard_rated_{year}"));
            let digest: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
            sums += &format!("{digest}  {name}\n");
            counts += &format!("{name} 150\n");
            self.put(&format!("/dumps/{name}"), bytes);
        }
        self.put("/dumps/sha256sums.txt", sums);
        self.put("/dumps/counts.txt", counts);
    }

    /// Sets the faults to come, and forgets the requests so far.
    pub fn set_faults(&self, faults: &[Fault]) {
        let mut state = self.state();
        state.faults = faults.iter().copied().collect();
        state.requests.clear();
    }

    /// The byte offset at which each request since [`set_faults`](Self::set_faults) asked to start.
    pub fn offsets(&self) -> Vec<usize> {
        self.state().requests.iter().map(|request| range_start(request).unwrap_or(0)).collect()
    }
}

/// The first byte that a request's `Range` header asks for.
fn range_start(request: &str) -> Option<usize> {
    let (_, range) = request.split_once("range: bytes=")?;
    range.split('-').next()?.parse().ok()
}

/// Reads one request, and returns the bytes of its response.
fn respond(stream: &TcpStream, state: &mut State) -> Vec<u8> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = lines.next().unwrap_or_default();
    let target = request_line.split(' ').nth(1).unwrap_or_default();
    let headers = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let request = format!("{target}\n{headers}");
    let start = if state.ignores_ranges { None } else { range_start(&request) };

    let mut fault = Fault::None;
    let is_for_games = target.ends_with(".zst") || target.contains("/api/");
    if is_for_games {
        fault = state.faults.pop_front().unwrap_or(Fault::None);
        state.requests.push(request);
    }
    if let Fault::Status(status) = fault {
        return empty_response(status);
    }
    match state.files.get(target) {
        Some(file) => file_response(file, start, state.claimed_size, fault),
        None => empty_response(404),
    }
}

fn empty_response(status: u16) -> Vec<u8> {
    format!("HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").into_bytes()
}

/// The whole file, or a partial response from byte `start` on.
fn file_response(file: &[u8], start: Option<usize>, claimed_size: Option<u64>, fault: Fault) -> Vec<u8> {
    let body = &file[start.unwrap_or(0)..];
    let status = match start {
        Some(start) => format!("206 Part\r\nContent-Range: bytes {start}-{}/{}", file.len() - 1, file.len()),
        None => "200 OK".into(),
    };
    let length = claimed_size.unwrap_or(body.len() as u64);
    let etag = matches!(fault, Fault::Changed);
    let head = format!(
        "HTTP/1.1 {status}\r\n\
         Content-Length: {length}\r\n\
         ETag: \"{etag}\"\r\n\
         Last-Modified: Sat, 01 Jan 2022 00:00:00 GMT\r\n\
         Connection: close\r\n\r\n"
    );
    let sent = if let Fault::DropAfter(bytes) = fault { bytes } else { body.len() };
    [head.as_bytes(), &body[..sent]].concat()
}
