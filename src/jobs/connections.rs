//! What every service needs: threads for the network, a port, and the run's token.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::Path,
};

use anyhow::{Context, Result};
use chessprint_config::misuse;
use chessprint_proto::Token;
use chessprint_store::file;
use tokio::{net::TcpListener, runtime::Runtime};

/// In a run's folder.
pub const TOKEN_FILE: &str = "token";
pub const ADDRESS_FILE: &str = "address";

/// The threads that move messages. The work itself is rayon's.
pub fn io_runtime() -> Result<Runtime> {
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?)
}

pub fn listen(runtime: &Runtime, address: &str) -> Result<TcpListener> {
    runtime.block_on(TcpListener::bind(address)).with_context(|| format!("cannot listen on {address}"))
}

/// The token that an earlier start left in a run's folder, or else a new one, which is kept there.
pub fn token_in(folder: &Path) -> Result<Token> {
    let path = folder.join(TOKEN_FILE);
    // An empty file is what a full disk or a power cut leaves.
    if path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return read_token(&path);
    }
    let token = Token::generate()?;
    keep_token(folder, &token)?;
    Ok(token)
}

/// Writes the token into a run's folder, where only its owner can read it.
pub fn keep_token(folder: &Path, token: &Token) -> Result<()> {
    let path = folder.join(TOKEN_FILE);
    let temporary = path.with_added_extension(file::UNFINISHED);
    file::remove(&temporary)?;
    write_private(&temporary, token.reveal())
        .and_then(|()| fs::rename(&temporary, &path))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn read_token(path: &Path) -> Result<Token> {
    parse_token(&String::from_utf8_lossy(&file::read(path)?), &path.display().to_string())
}

/// Messages say that the text came from `origin`.
pub fn parse_token(text: &str, origin: &str) -> Result<Token> {
    let Some(token) = Token::parse(text) else {
        misuse!("the token in {origin} must be 16 or more printable ASCII characters");
    };
    Ok(token)
}

/// Writes a new file that only its owner can read.
fn write_private(path: &Path, text: &str) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_data()
}
