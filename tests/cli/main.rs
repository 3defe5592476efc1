//! Tests of the binary, as users run it.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

mod failures;
mod identification;
mod reading;
mod selection;
mod services;
mod support;
mod training;
