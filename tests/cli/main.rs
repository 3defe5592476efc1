//! Tests of the binary, as users run it.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

#[cfg(unix)]
mod cluster;
#[cfg(feature = "cuda")]
mod cuda;
mod evaluation;
mod failures;
#[cfg(unix)]
mod faults;
mod galleries;
mod identification;
mod networks;
#[cfg(unix)]
mod observing;
mod reading;
mod remote;
#[cfg(unix)]
mod s3;
mod selection;
mod server;
#[cfg(unix)]
mod services;
mod stages;
mod support;
mod training;
