//! The command line.

mod check;
mod collateral;
mod contestant;
mod db;
mod decrypt;
mod describe;
mod doctor;
mod encrypt;
mod grant;
mod join;
mod keys;
mod log;
mod pairs;
mod query;
mod remote;
mod rows;
mod scan;
mod serve;
#[cfg(unix)]
mod signals;
mod time_statements;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{io, panic};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use sealstone_experiments::{Bench, Experiments, Tune};
use sealstone_runtime::flags::Settings;
use sealstone_terminal::{bars, notice, print_line};

/// Joins, scans and queries CSV and Parquet files inside an Intel SGX enclave.
#[derive(Parser)]
#[command(name = "sealstone", bin_name = "sealstone", version)]
#[command(
    after_help = "Example:\n  sealstone join orders.csv customers.csv --on customer=id -o joined.csv"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    Join(join::Join),
    Scan(scan::Scan),
    Query(query::Query),
    Describe(describe::Describe),
    Db(db::Db),
    Keygen(keys::Keygen),
    Encrypt(encrypt::Encrypt),
    Decrypt(decrypt::Decrypt),
    Identity(keys::ShowIdentity),
    Check(check::Check),
    Serve(serve::Serve),
    Grant(grant::Grant),
    Log(log::Log),
    Collateral(collateral::Collateral),
    /// Time an operator on generated data
    #[command(subcommand, after_help = "Example:\n  sealstone bench join --dataset cache-fit")]
    Bench(Bench),
    Experiment(Experiments),
    Tune(Tune),
    #[command(hide = true)]
    TimeStatements(time_statements::TimeStatements),
    /// Report what this machine offers, and what to do about whatever is missing
    #[command(after_help = "Example:\n  sealstone doctor")]
    Doctor,
    /// Print the script with which a shell completes this program's commands and flags
    #[command(after_help = "Example:\n  source <(sealstone completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

/// Runs the `sealstone` command with the arguments of this process.
///
/// The status is 0 on success and 1 on failure. Wrong usage ends the process with status 2.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     sealstone::main()
/// }
/// ```
pub fn main() -> ExitCode {
    run(Cli::parse())
}

/// The same for an `interpreter`, which must start the command again if it is given the arguments `first`.
pub fn main_in(interpreter: PathBuf, first: Vec<OsString>, arguments: Vec<OsString>) -> ExitCode {
    sealstone_experiments::LAUNCHER.get_or_init(|| (interpreter, first));
    run(Cli::parse_from(["sealstone".into()].into_iter().chain(arguments)))
}

fn run(Cli { command, settings }: Cli) -> ExitCode {
    #[cfg(unix)]
    signals::tidy_up_on_signals();
    report_panics();
    bars::enable();
    let result = settings.apply_to_host().and_then(|()| match command {
        Command::Join(join) => join.run(&settings),
        Command::Scan(scan) => scan.run(&settings),
        Command::Query(query) => query.run(&settings),
        Command::Describe(describe) => describe.run(),
        Command::Db(db) => db.run(&settings),
        Command::Keygen(keygen) => keygen.run(),
        Command::Encrypt(encrypt) => encrypt.run(),
        Command::Decrypt(decrypt) => decrypt.run(),
        Command::Identity(identity) => identity.run(),
        Command::Serve(serve) => serve.run(&settings),
        Command::Check(check) => check.run(&settings),
        Command::Grant(grant) => grant.run(),
        Command::Log(log) => log.run(),
        Command::Collateral(collateral) => collateral.run(&settings),
        Command::Bench(bench) => bench.run(&settings, contestant::start),
        Command::Experiment(experiments) => experiments.run(&settings, crate::serving::rdma::check),
        Command::Tune(tune) => tune.run(&settings),
        Command::TimeStatements(statements) => statements.run(),
        Command::Doctor => doctor::run(&settings),
        Command::Completions { shell } => print_completions(shell),
    });
    bars::disable();
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
    };
    match result {
        Err(error) if !is_closed_pipe(&error) => {
            notice(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Keeps quiet about the panics that become errors, and words that of an enclave as an error.
fn report_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if sealstone_runtime::has_aborted() {
            notice(format_args!("error: {}", info.payload_as_str().unwrap_or_default()));
        } else if !sealstone_files::panics::is_expected() {
            usual(info);
        }
    }));
}

fn print_completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sealstone", &mut script);
    print_line(String::from_utf8(script)?.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let start = help.find("sealstone ").unwrap_or_else(|| panic!("{command} has none"));
            let parts = help[start..].trim_end_matches(')').split('\'').enumerate();
            let words = parts.flat_map(|(index, part)| match index % 2 {
                0 => part.split_whitespace().collect(),
                _ => vec![part],
            });
            assert!(help.contains(command.get_name()));
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{help}: {error}"));
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
