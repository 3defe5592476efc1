//! Tests of the binary, as users run it.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

// Helpers, which hold no tests.
#[cfg(unix)]
mod cluster;
mod lc0_network;
mod mock_server;
mod parquet_copy;
#[cfg(unix)]
mod query_service;
mod recorded;
mod support;

#[cfg(unix)]
mod api;
#[cfg(unix)]
mod api_limits;
#[cfg(unix)]
mod bad_members;
#[cfg(feature = "cuda")]
mod cuda;
mod dataset_sources;
mod engine;
mod evaluation;
mod exposure;
mod failures;
mod family;
#[cfg(unix)]
mod faults;
mod finished_runs;
mod forgetting;
mod galleries;
mod gallery_index;
#[cfg(unix)]
mod guides;
mod identification;
mod integrity;
mod lc0;
mod maia3;
mod merging;
mod mimic;
mod moves;
mod names;
mod networks;
#[cfg(unix)]
mod observability;
mod outcome;
mod preparation;
mod reading;
mod remote;
#[cfg(unix)]
mod s3;
mod selection;
#[cfg(unix)]
mod services;
mod sites;
mod snapshots;
mod stages;
#[cfg(unix)]
mod status;
mod stored;
mod tables;
mod think_time;
mod training;
mod writers;
