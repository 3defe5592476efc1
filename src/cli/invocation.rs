//! How this process was started, and so how to start another like it.

use std::{env, ffi::OsString, io, process::Command, sync::OnceLock};

/// Set only inside an interpreter. Elsewhere the process's own program and arguments are the command's.
static EMBEDDED: OnceLock<Invocation> = OnceLock::new();

struct Invocation {
    launcher: Vec<OsString>,
    arguments: Vec<OsString>,
}

pub fn set(launcher: Vec<OsString>, arguments: Vec<OsString>) {
    EMBEDDED.get_or_init(|| Invocation { launcher, arguments });
}

/// The command's name, and then its arguments.
pub fn words() -> Vec<OsString> {
    match EMBEDDED.get() {
        Some(embedded) => [&["chessprint".into()], &embedded.arguments[..]].concat(),
        None => env::args_os().collect(),
    }
}

/// The words that start the command.
pub fn launcher() -> io::Result<Vec<OsString>> {
    match EMBEDDED.get() {
        Some(embedded) => Ok(embedded.launcher.clone()),
        None => Ok(vec![env::current_exe()?.into()]),
    }
}

/// The command, with no arguments yet.
pub fn command() -> io::Result<Command> {
    let mut words = launcher()?.into_iter();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    Ok(command)
}
