//! What every service needs: threads for the network, a port, and the run's token.

use std::{fs::OpenOptions, io::Write, path::Path};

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

/// The token that an earlier start left in a run's folder, or a new one that only its owner can read.
pub fn token_in(folder: &Path) -> Result<Token> {
    let path = folder.join(TOKEN_FILE);
    if !path.exists() {
        write_private(&path, Token::generate()?.reveal())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    read_token(&path)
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
    options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}
