//! Reading files from their bytes to their games.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

mod damage;
mod forms;
mod peer;
mod support;
mod typed;
