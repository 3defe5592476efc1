//! Tests of the state machine: under seeded schedules of faults, and in particular scenarios.

mod scenarios;
mod world;
