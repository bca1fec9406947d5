//! The real sender and accumulators against a simulated cluster, on a virtual clock.
//!
//! The cluster is the broker model in `testing`. `seeded` runs it with random faults; `scenarios`
//! has one test for each known way in which producers have failed.

mod client;
mod disk;
mod faults;
mod ledger;
mod network;
mod planted;
mod run;
mod scenarios;
mod seeded;
mod settings;
mod spool;
mod transactions;
mod world;
