//! The `musher` command.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod alerts;
mod arguments;
mod commands;
mod coordinators;
mod dags;
mod engine;
mod flows;
mod hosting;
mod output;
mod passwords;
mod place;
mod progress;
mod schedule;
mod session;
mod settings;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::commands::Command;
use crate::output::Output;
use crate::place::Place;

/// Runs durable workflows, and lets you see and steer them.
#[derive(Parser)]
#[command(name = "musher", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

const AFTER_HELP: &str = "\
Examples:
  musher list --status stalled
  musher explain order-17
  MUSHER_TOKEN=$(cat token) musher --url https://shop.example/admin retry order-17

Exit codes:
  0  success
  1  the workflow did not succeed, or the file is invalid
  2  the command could not be carried out";

/// The options that every command takes.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Context {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    airflow: dags::Airflow,
}

/// How a command that was carried out went. One that was not gives an error, and exit code 2.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Success = 0,
    /// The workflow did not succeed, or the file is invalid.
    Unsuccessful = 1,
}

fn main() -> ExitCode {
    match run() {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            output::complain(&error);
            ExitCode::from(2)
        }
    }
}

fn run() -> anyhow::Result<Exit> {
    let typed = Cli::command().try_get_matches().unwrap_or_else(|_| exit_with_usage());
    let arguments = std::env::args_os().chain(settings::arguments(&typed)?);
    let Cli { command, context } =
        Cli::try_parse_from(arguments).unwrap_or_else(|_| exit_with_usage());
    context.airflow.choose_python();
    context.place.check()?;
    command.run(&context)
}

/// clap's errors repeat arguments, whole or in part, so it is asked again without their passwords.
fn exit_with_usage() -> ! {
    let arguments = std::env::args_os().map(|argument| match argument.to_str() {
        Some(text) => passwords::mask(text).into(),
        None => argument,
    });
    let in_password = || {
        let problem = "an argument is invalid where it holds a password; percent-encode that";
        Cli::command().error(ErrorKind::InvalidValue, problem)
    };
    Cli::try_parse_from(arguments).err().unwrap_or_else(in_password).exit()
}
