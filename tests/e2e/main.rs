//! End-to-end tests, in one binary so that it is linked once. Those that need outside programs or
//! the real data sets are ignored by default, and `.ci/run` runs them.

mod access;
mod alerts;
mod clusters;
mod compliance;
mod corrections;
mod correlation;
mod durability;
mod examples;
mod feeds;
mod files;
mod flood;
mod flows;
mod harness;
mod ingest;
mod jobs;
mod limits;
mod lisa;
mod mapping;
mod onboarding;
mod outside;
mod queries;
mod reload;
mod rest;
mod simulation;
mod sinks;
mod spatial;
mod sql;
mod storage;
mod tracks;
mod traffic;
mod transports;
mod water;
mod webhook;
mod windows;
