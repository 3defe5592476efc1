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
mod lc0;
mod moves;
mod networks;
#[cfg(unix)]
mod observability;
mod outcome;
mod reading;
mod remote;
#[cfg(unix)]
mod s3;
mod selection;
mod server;
#[cfg(unix)]
mod services;
mod snapshots;
mod stages;
mod stored;
mod support;
mod training;
#[cfg(unix)]
mod walks;
