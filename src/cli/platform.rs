//! Signals, processes and scripts, which differ between Linux, macOS and Windows.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
};

use anyhow::{Result, anyhow};
use futures_util::future::select_all;
use tokio::{process::Command, runtime::Runtime, sync::oneshot, task::JoinHandle};

use super::invocation;

/// `EX_TEMPFAIL`, the exit status which means that the same command should be given again.
pub const RUN_AGAIN: u8 = 75;
/// What shells report for a process that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// A signal that was handled once stays handled, so its listener must live as long as the process.
static SIGNAL_RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build());
static SIGNAL_LISTENER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

/// Starts listening for a request to stop, and returns a future that resolves at the first: Ctrl-C, SIGTERM or
/// SIGUSR1. Another Ctrl-C ends the process at once. The others may come twice from a scheduler, and do not.
/// A later call takes the place of an earlier one.
pub fn stop_request() -> Result<impl Future<Output = ()> + use<>> {
    let runtime = SIGNAL_RUNTIME.as_ref().map_err(|error| anyhow!("cannot listen for signals: {error}"))?;
    let _entered = runtime.enter();
    #[cfg(unix)]
    use tokio::signal::unix::{SignalKind, signal};
    #[cfg(unix)]
    let mut interrupt = signal(SignalKind::interrupt())?;
    #[cfg(unix)]
    let mut others = [signal(SignalKind::terminate())?, signal(SignalKind::user_defined1())?];
    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    #[cfg(windows)]
    let mut others = [tokio::signal::windows::ctrl_break()?];

    let (send_request, request) = oneshot::channel();
    let listener = runtime.spawn(async move {
        let other = select_all(others.iter_mut().map(|signal| Box::pin(signal.recv())));
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = other => {}
        }
        // If nobody waits any longer, training is over and there is nothing to save.
        if send_request.send(()).is_ok() {
            interrupt.recv().await;
        }
        std::process::exit(INTERRUPTED);
    });
    if let Some(earlier) = SIGNAL_LISTENER.lock().unwrap_or_else(PoisonError::into_inner).replace(listener) {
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
    if let Ok(mut command) = invocation::command() {
        use std::os::unix::process::CommandExt;

        // It returns only if it fails.
        let _ = command.args(invocation::words().into_iter().skip(1)).exec();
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

/// Writes a script that starts this program as an engine, for chess programs that cannot give one arguments.
pub fn write_engine_script(run: &Path) -> Result<PathBuf> {
    let words: Vec<_> = invocation::launcher()?.iter().map(|word| quoted(word.as_ref())).collect();
    let program = words.join(" ");
    let (name, text) = if cfg!(windows) {
        ("engine.bat", format!("@{} uci --sample --model \"%~dp0.\" %*\r\n", program.replace('%', "%%")))
    } else {
        (
            "engine",
            format!("#!/bin/sh\nexec {program} uci --sample --model \"$(dirname -- \"$0\")\" \"$@\"\n"),
        )
    };
    let script = std::path::absolute(run)?.join(name);
    chessprint_store::file::write(&script, text.as_bytes())?;
    #[cfg(unix)]
    std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(script)
}

/// A path as one word of a command that the user can paste.
pub fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    if text.chars().all(|character| character.is_alphanumeric() || "/._-:".contains(character)) {
        text
    } else if cfg!(windows) {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
