//! Reading files from their bytes to their games.
#![allow(clippy::unwrap_used, reason = "a test's helpers may panic like the test itself")]

mod changing;
mod container;
mod damage;
mod differential;
mod hand_typed;
mod other_programs;
mod round_trip;
mod samples;
mod support;
