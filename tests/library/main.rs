//! The library as another program uses it: every job in this one process.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

mod cancelling;
mod custom_networks;
mod jobs;
mod support;
