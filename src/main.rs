//! The `chessprint` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[allow(unsafe_code)]
fn main() -> ExitCode {
    // The cores belong to rayon. candle's own pool would spin beside it, and has no other switch.
    // SAFETY: there is only one thread, so none is reading the environment.
    unsafe { std::env::set_var("CANDLE_NUM_THREADS", "1") };
    chessprint::run_command_line(chessprint::Options::new())
}
