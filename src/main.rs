//! The command line: glue between options, files, the terminal and the libraries.

mod cells;
mod commands;
mod connect;
mod console;
mod event;
mod exit;
mod filters;
mod input;
mod lookout;
mod output;
mod plain;
mod rejected;
mod runtime;
mod stderr;
mod table;
mod tls;

use std::process::ExitCode;

use clap::Parser;

/// Batches are allocated on one thread and freed on another, which system allocators do slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A content-based publish/subscribe network
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let outcome = Cli::parse().command.run();
    rejected::sum_up();
    exit::report(outcome)
}
