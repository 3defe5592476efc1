//! Calling a decoder that may panic.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use anyhow::Result;

/// What `decode` gives, or the cause of its failure. The Arrow and Parquet libraries panic on some damaged files, which
/// is reported as damage and not printed.
pub(crate) fn decoded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T, String> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    match outcome {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err("it cannot be decoded".into()),
    }
}
