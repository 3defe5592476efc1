//! A small HTTP server on loopback that stands in for Lichess, Hugging Face, chess.com and S3, and injects faults.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    ops::Range,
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
    /// By path: where a request is sent on to, and the address of a listing's next page.
    pub redirects: HashMap<String, String>,
    pub next_pages: HashMap<String, String>,
    /// Of the bodies of the responses to requests for games.
    pub bytes_sent: usize,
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
            sums += &format!("{}  {name}\n", sha256(&bytes));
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
        state.bytes_sent = 0;
    }

    /// The byte offset at which each request since [`set_faults`](Self::set_faults) asked to start.
    pub fn offsets(&self) -> Vec<usize> {
        self.state().requests.iter().map(|request| range_start(request).unwrap_or(0)).collect()
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The first byte that a request's `Range` header asks for.
fn range_start(request: &str) -> Option<usize> {
    let (_, range) = request.split_once("range: bytes=")?;
    range.split('-').next()?.parse().ok()
}

/// The bytes of a file that a request's `Range` header asks for.
fn range(request: &str, size: usize) -> Option<Range<usize>> {
    let (_, last) = request.split_once("range: bytes=")?.1.lines().next()?.split_once('-')?;
    Some(range_start(request)?..last.parse().map_or(size, |last: usize| last + 1))
}

/// Reads one request, and returns the bytes of its response.
fn respond(stream: &TcpStream, state: &mut State) -> Vec<u8> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = lines.next().unwrap_or_default();
    let target = request_line.split(' ').nth(1).unwrap_or_default();
    let headers = lines.collect::<Vec<_>>().join("\n").to_lowercase();
    let request = format!("{target}\n{headers}");
    let file = state.files.get(target);
    let size = file.map_or(0, Vec::len);
    let range = if state.ignores_ranges { None } else { range(&request, size) };

    let mut fault = Fault::None;
    let is_for_games = [".zst", ".parquet", "/api/", "/pub/"].iter().any(|part| target.contains(part));
    if is_for_games {
        fault = state.faults.pop_front().unwrap_or(Fault::None);
        state.requests.push(request);
        state.bytes_sent += range.as_ref().map_or(size, Range::len);
    }
    if let Fault::Status(status) = fault {
        return empty_response(status);
    }
    if let Some(address) = state.redirects.get(target) {
        return with_header(empty_response(302), &format!("Location: {address}"));
    }
    let Some(file) = file else { return empty_response(404) };
    let response = file_response(file, range, state.claimed_size, fault);
    match state.next_pages.get(target) {
        Some(address) => with_header(response, &format!("Link: <{address}>; rel=\"next\"")),
        None => response,
    }
}

fn with_header(mut response: Vec<u8>, header: &str) -> Vec<u8> {
    let after_status = response.iter().position(|&byte| byte == b'\n').unwrap() + 1;
    response.splice(after_status..after_status, format!("{header}\r\n").bytes());
    response
}

fn empty_response(status: u16) -> Vec<u8> {
    format!("HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").into_bytes()
}

/// The whole file, or a partial response.
fn file_response(
    file: &[u8],
    range: Option<Range<usize>>,
    claimed_size: Option<u64>,
    fault: Fault,
) -> Vec<u8> {
    let body = &file[range.clone().unwrap_or(0..file.len())];
    let status = match range {
        Some(Range { start, end }) => {
            format!("206 Part\r\nContent-Range: bytes {start}-{}/{}", end - 1, file.len())
        }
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
