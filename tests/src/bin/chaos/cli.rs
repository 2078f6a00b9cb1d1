//! The command line.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, ensure};
use clap::Parser;
use fastrand::Rng;

use crate::airflow::Airflow;
use crate::campaign::{Campaign, Fault, Halt};
use crate::group::Group;
use crate::setup::{Plant, Setup};
use crate::tally::Tally;

/// Harms a running Musher engine, and checks that it keeps its promises.
///
/// Exits 1 on a violation, and 2 if the test could not be carried out.
#[derive(Parser)]
struct Options {
    /// What to do to it.
    #[arg(long, value_enum, default_value = "kill")]
    fault: Fault,
    /// How many kills, power losses or disk faults.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// Chooses the orders and the faults. The timing of threads still varies. [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// A new or empty folder to work in, or a PostgreSQL database to make new schemas in. What is
    /// made there is kept. [default: a temporary folder, kept on failure]
    #[arg(long, value_name = "DIR|URL")]
    store: Option<PathBuf>,
    /// How many engines share the database. [default: 3]
    #[arg(long, value_parser = clap::value_parser!(u8).range(2..=16))]
    nodes: Option<u8>,
    /// A shell command that restarts the database, which then takes its turn among the faults.
    #[arg(long, value_name = "CMD")]
    restart_command: Option<String>,
    /// Tests the durability level that survives only the death of the process.
    #[arg(long)]
    unsynced: bool,
    /// Plants a bug, to see the checks find it.
    #[arg(long, value_enum)]
    plant: Option<Plant>,
    /// A Python that has Airflow. The engine then runs a Python DAG, and it and its helper are
    /// killed in turn.
    #[arg(long, value_name = "PYTHON")]
    #[arg(conflicts_with_all = ["fault", "nodes", "restart_command", "unsynced", "plant"])]
    airflow: Option<PathBuf>,
    /// How long such an engine stays down.
    #[arg(long, value_name = "SECONDS", default_value_t = 1, requires = "airflow")]
    downtime: u64,
    /// Kills the `orders` example, and checks the ledger in its SQLite database.
    #[arg(long, conflicts_with_all = ["fault", "nodes", "restart_command", "unsynced", "plant", "airflow"])]
    orders: bool,
    /// Prints the report as one line of JSON.
    #[arg(long)]
    json: bool,
    /// Lives one life by the plan in this file.
    #[arg(long, hide = true)]
    child: Option<PathBuf>,
    /// Is one node of a group, as standard input instructs.
    #[arg(long, hide = true)]
    be_node: bool,
    /// Runs the DAG of this folder, for each id on standard input.
    #[arg(long, hide = true)]
    be_dag_host: Option<PathBuf>,
}

impl Options {
    /// A URL of any kind is taken as a database's, since a folder's name would be printed.
    fn group(&self) -> anyhow::Result<Option<Group<'_>>> {
        let Self { nodes, plant, .. } = *self;
        let restart_command = self.restart_command.as_deref();
        let url = self.store.as_deref().and_then(Path::to_str).filter(|it| it.contains("://"));
        let Some(url) = url else {
            let is_for_group = nodes.is_some()
                || restart_command.is_some()
                || matches!(
                    plant,
                    Some(Plant::LocalSchedule | Plant::WideQueue | Plant::RepeatedSignal)
                );
            ensure!(!is_for_group, "several engines need a database; add --store postgres://...");
            return Ok(None);
        };
        ensure!(musher::store::is_url(url), "--store takes a folder or a postgres:// URL");
        ensure!(
            self.airflow.is_none() && !self.orders,
            "--airflow and --orders need a folder as --store"
        );
        let is_for_sled = self.unsynced
            || self.fault != Fault::Kill
            || matches!(plant, Some(Plant::EarlyReply | Plant::SkippedSync | Plant::NoReserve));
        ensure!(!is_for_sled, "that --fault, --plant or --unsynced needs a folder as --store");
        Ok(Some(Group { url, nodes: nodes.unwrap_or(3).into(), restart_command, plant }))
    }
}

pub fn main() -> ExitCode {
    if let Some(code) = crate::orders::be_example_if_asked() {
        return code;
    }
    let options = Options::parse();
    let outcome = match (&options.child, &options.be_dag_host) {
        (Some(plan), _) => be_child(plan),
        (_, Some(folder)) => crate::airflow::serve(folder).map(|()| ExitCode::SUCCESS),
        _ if options.be_node => crate::group::serve().map(|()| ExitCode::SUCCESS),
        _ => be_parent(&options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn be_child(plan: &Path) -> anyhow::Result<ExitCode> {
    crate::host::live(&serde_json::from_slice(&fs::read(plan)?)?)?;
    Ok(ExitCode::SUCCESS)
}

fn be_parent(options: &Options) -> anyhow::Result<ExitCode> {
    let group = options.group()?;
    let given = options.store.as_ref().filter(|_| group.is_none());
    let folder = match given {
        Some(folder) => claim(folder)?,
        None => tempfile::Builder::new().prefix("chaos-").tempdir()?.keep().canonicalize()?,
    };
    // Small enough for any reader of JSON to hold exactly.
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    eprintln!("seed {seed}, in {}", folder.display());

    let (mut rng, mut tally) = (Rng::with_seed(seed), Tally::new(seed, options.rounds));
    let mut outcome = group.map_or(Ok(()), |group| group.run(&folder, &mut rng, &mut tally));
    if let Some(python) = &options.airflow {
        let airflow = Airflow { python, downtime: Duration::from_secs(options.downtime) };
        outcome = airflow.run(&folder, &mut rng, &mut tally);
    }
    if options.orders {
        outcome = crate::orders::run(&folder, &mut rng, &mut tally);
    }
    while outcome.is_ok() && !tally.is_complete() {
        let setup = Setup::random(&mut rng, options.unsynced, options.plant);
        let campaign = Campaign::new(&folder, setup, &mut rng, &mut tally);
        outcome = campaign.and_then(|campaign| campaign.run(options.fault));
    }

    match outcome {
        Ok(()) => {
            tally.report(None, options.json);
            if given.is_none() {
                fs::remove_dir_all(&folder)?;
            }
            Ok(ExitCode::SUCCESS)
        }
        Err(Halt::Violated(violation)) => {
            tally.report(Some(&violation), options.json);
            eprintln!("the store and its trace are kept in {}", folder.display());
            Ok(ExitCode::FAILURE)
        }
        Err(Halt::Broken(error)) => Err(error),
    }
}

/// Campaigns empty their folder, so it must hold nothing of anyone else's.
fn claim(folder: &Path) -> anyhow::Result<PathBuf> {
    let name = folder.display();
    let open = || -> io::Result<_> {
        fs::create_dir_all(folder)?;
        Ok((folder.canonicalize()?, fs::read_dir(folder)?.next().is_none()))
    };
    let (folder, is_empty) = open().with_context(|| format!("could not use {name}"))?;
    ensure!(is_empty, "{name} is not empty; name a new or empty folder");
    Ok(folder)
}
