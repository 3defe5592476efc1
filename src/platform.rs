//! Everything that differs between Linux, macOS and Windows.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use tokio::{process::Command, task::JoinHandle};

/// `EX_TEMPFAIL`, the exit status which means that the same command should be given again.
pub const RUN_AGAIN: u8 = 75;

/// To be called before any thread is started.
#[allow(unsafe_code)]
pub fn prepare_process() {
    // The cores belong to rayon. candle's own pool would spin beside it, and has no other switch.
    // SAFETY: there is only one thread, so none is reading the environment.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
}

/// Starts listening for a request to stop, and returns a future that resolves at the first: Ctrl-C, SIGTERM or
/// SIGUSR1. Another Ctrl-C ends the process at once. The others may come twice from a scheduler, and do not.
/// A later call takes the place of an earlier one.
pub fn stop_request() -> io::Result<impl Future<Output = ()> + use<>> {
    static LISTENER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
    #[cfg(unix)]
    let (mut interrupt, mut others) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            [signal(SignalKind::terminate())?, signal(SignalKind::user_defined1())?],
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut others) =
        (tokio::signal::windows::ctrl_c()?, [tokio::signal::windows::ctrl_break()?]);

    let (requested, request) = tokio::sync::oneshot::channel();
    let listener = tokio::spawn(async move {
        let other = futures_util::future::select_all(others.iter_mut().map(|signal| Box::pin(signal.recv())));
        tokio::select! { _ = interrupt.recv() => {}, _ = other => {} }
        // If nobody waits any longer, training is over and there is nothing to save.
        if requested.send(()).is_ok() {
            interrupt.recv().await;
        }
        std::process::exit(130);
    });
    if let Some(earlier) = LISTENER.lock().unwrap_or_else(PoisonError::into_inner).replace(listener) {
        earlier.abort();
    }
    Ok(async { request.await.unwrap_or(()) })
}

/// Exits with [`RUN_AGAIN`], without the exit handlers of GPU libraries, which may wait for a kernel that never ends.
#[allow(unsafe_code)]
pub fn exit_at_once() -> ! {
    // SAFETY: it takes only a number, and does not return.
    unsafe { libc::_exit(RUN_AGAIN.into()) }
}

/// Starts this command afresh in this process, so that no scheduler sees an exit and backs off. Where that cannot
/// be done, exits at once.
pub fn start_again() -> ! {
    #[cfg(unix)]
    if let Ok(program) = std::env::current_exe() {
        let _ = std::os::unix::process::CommandExt::exec(
            std::process::Command::new(program).args(std::env::args_os().skip(1)),
        );
    }
    exit_at_once()
}

/// Keeps a terminal's Ctrl-C from reaching a child, which must live to send its checkpoint.
pub fn shield_from_interrupts(command: &mut Command) {
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
}

/// Writes a new file that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}

/// Writes a script that starts this program as an engine, for chess programs that cannot give one arguments.
pub fn write_engine_script(run: &Path) -> anyhow::Result<PathBuf> {
    let (program, run) = (quoted(&std::env::current_exe()?), std::path::absolute(run)?);
    let (script, text) = if cfg!(windows) {
        ("engine.bat", format!("@{} uci --sample --model \"%~dp0.\" %*\r\n", program.replace('%', "%%")))
    } else {
        (
            "engine",
            format!("#!/bin/sh\nexec {program} uci --sample --model \"$(dirname -- \"$0\")\" \"$@\"\n"),
        )
    };
    let script = run.join(script);
    chessprint_store::file::write(&script, text.as_bytes())?;
    #[cfg(unix)]
    std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(script)
}

/// A path as one word of a command that the user can paste.
pub fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    match text.chars().all(|c| c.is_alphanumeric() || "/._-:".contains(c)) {
        true => text,
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
