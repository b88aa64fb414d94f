//! The command line, and the wiring of Weir's crates into one process. `docs/architecture.md`
//! describes how they fit together.

mod cli;
mod client;
mod commands;
pub mod config;
mod input;
mod instance;
mod memory;
mod nearest;
mod progress;
mod reload;

pub use cli::Cli;

/// Errors end here as messages for the user.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
