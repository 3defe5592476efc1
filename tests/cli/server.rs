//! A small HTTP server on loopback that misbehaves on request.

use std::{
    collections::{HashMap, VecDeque},
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
};

use sha2::{Digest, Sha256};

use crate::support::Sandbox;

/// What happens to one request for the file that is being misserved.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    /// The connection closes after this many bytes of the body.
    DropAfter(usize),
    Status(u16),
    /// The file has another ETag.
    Changed,
}

#[derive(Default)]
pub struct State {
    /// By path, or by path and query.
    pub files: HashMap<String, Vec<u8>>,
    /// Used up, in order, by the requests whose path ends in `.zst` or holds `/api/`.
    pub faults: VecDeque<Fault>,
    pub ignores_ranges: bool,
    /// Said in place of each file's real size.
    pub claimed_size: Option<u64>,
    /// Those same requests, with their headers in lower case.
    pub requests: Vec<String>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let server = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let response = respond(&stream, &mut state.lock().unwrap());
                // The client may have seen enough.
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

    /// Serves the sandbox's simulated dumps under /dumps as Lichess serves its own, as those of this year.
    pub fn mirror(&self, sandbox: &Sandbox, year: &str) {
        let (mut sums, mut counts) = (String::new(), String::new());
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
    pub fn misbehave(&self, faults: &[Fault]) {
        let mut state = self.state();
        (state.faults, state.requests) = (faults.iter().copied().collect(), Vec::new());
    }

    /// Where each request since then asked to start.
    pub fn offsets(&self) -> Vec<usize> {
        self.state().requests.iter().map(|request| offset(request).unwrap_or(0)).collect()
    }
}

fn offset(request: &str) -> Option<usize> {
    request.split_once("range: bytes=")?.1.split('-').next()?.parse().ok()
}

fn respond(stream: &TcpStream, state: &mut State) -> Vec<u8> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = lines.next().unwrap_or_default().split(' ').nth(1).unwrap_or_default().to_owned();
    let request = format!("{target}\n{}", lines.collect::<Vec<_>>().join("\n").to_lowercase());
    let is_watched = target.ends_with(".zst") || target.contains("/api/");
    let fault = is_watched.then(|| state.faults.pop_front()).flatten().unwrap_or(Fault::None);
    let start = offset(&request).filter(|_| !state.ignores_ranges);
    state.requests.extend(is_watched.then_some(request));

    let bare = |status| {
        format!("HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").into_bytes()
    };
    let file = match (fault, state.files.get(&target)) {
        (Fault::Status(status), _) => return bare(status),
        (_, None) => return bare(404),
        (_, Some(file)) => file,
    };
    let body = &file[start.unwrap_or(0)..];
    let status = start.map_or("200 OK".into(), |start| {
        format!("206 Part\r\nContent-Range: bytes {start}-{}/{}", file.len() - 1, file.len())
    });
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nETag: \"{}\"\r\nLast-Modified: Sat, 01 Jan 2022 00:00:00 GMT\r\nConnection: close\r\n\r\n",
        state.claimed_size.unwrap_or(body.len() as u64),
        matches!(fault, Fault::Changed)
    );
    let sent = if let Fault::DropAfter(length) = fault { length } else { body.len() };
    [head.as_bytes(), &body[..sent]].concat()
}
