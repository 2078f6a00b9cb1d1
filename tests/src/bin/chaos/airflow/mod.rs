//! Kills an engine, or its Python helper, while Airflow runs the tasks of a DAG.

mod host;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::Context;
use crossbeam_channel::Receiver;
use fastrand::Rng;
pub use host::serve;

use crate::campaign::Halt;
use crate::ledger::{Verdict, require, violation};
use crate::tally::Tally;

const DAG_FILE: &str = "dags/dag.py";
const SUCCESS: &str = "succeeded";
/// What each task notes as it begins, in alphabetical order.
const BEGINNINGS: [&str; 6] = ["asking", "deferring", "first", "last", "resumed", "silent"];
const PATIENCE: Duration = Duration::from_secs(300);

/// What the command line asks for.
pub struct Airflow<'a> {
    pub python: &'a Path,
    /// How long a killed engine stays down.
    pub downtime: Duration,
}

impl Airflow<'_> {
    pub fn run(&self, folder: &Path, rng: &mut Rng, tally: &mut Tally) -> Result<(), Halt> {
        fs::create_dir(folder.join("dags"))?;
        fs::write(folder.join(DAG_FILE), include_str!("dag.py"))?;
        let mut host = Host::start(self.python, folder)?;
        for round in 0.. {
            if tally.is_complete() {
                break;
            }
            let id = format!("run-{round}");
            let own = folder.join(&id);
            fs::create_dir(&own)?;
            let outcome = self.round(round, &mut host, &own, rng, tally);
            // Tasks outlive their engine, and these would wait for ever.
            fs::write(own.join("release"), "")?;
            outcome?;
            tally.count_workflow();
            tally.count_round();
        }
        Ok(())
    }

    /// The kills take turns. The first two of every four come while tasks are held, and the others
    /// at any moment.
    fn round(
        &self,
        round: u64,
        host: &mut Host,
        own: &Path,
        rng: &mut Rng,
        tally: &mut Tally,
    ) -> Result<(), Halt> {
        let (folder, id) = (own.parent().context("no folder")?, format!("run-{round}"));
        let release = || fs::write(own.join("release"), "");
        host.order(&id)?;
        if round % 4 < 2 {
            await_beginnings(own, &["asking", "silent", "deferring"])?;
        } else {
            release()?;
            await_beginnings(own, &["first"])?;
            thread::sleep(Duration::from_millis(rng.u64(..400)));
        }
        if round.is_multiple_of(2) {
            host.child.kill()?;
            host.child.wait()?;
            release()?;
            thread::sleep(self.downtime);
            *host = Host::start(self.python, folder)?;
            host.order(&id)?;
            tally.count("kills of the engine");
        } else {
            host.kill_helper()?;
            release()?;
            tally.count("kills of the helper");
        }
        let end = host.ends.recv_timeout(PATIENCE);
        let end = end.map_err(|_| violation!(Progress, "{id} did not end"))?;
        Ok(judge(&id, &end, journal(own))?)
    }
}

fn judge(id: &str, end: &str, mut begun: Vec<String>) -> Verdict {
    require!(end == SUCCESS, Results, "{id} did not succeed: {end}");
    begun.sort();
    require!(begun == BEGINNINGS, NoRepeats, "in {id}, these began: {begun:?}");
    Ok(())
}

fn journal(own: &Path) -> Vec<String> {
    fs::read_to_string(own.join("journal")).unwrap_or_default().lines().map(Into::into).collect()
}

fn await_beginnings(own: &Path, wanted: &[&str]) -> Verdict {
    let deadline = Instant::now() + PATIENCE;
    while !wanted.iter().all(|name| journal(own).iter().any(|it| it == name)) {
        require!(Instant::now() < deadline, Progress, "not all of {wanted:?} began");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

struct Host {
    child: Child,
    /// A line for each run that has ended.
    ends: Receiver<String>,
}

impl Host {
    fn start(python: &Path, folder: &Path) -> anyhow::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--be-dag-host").arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env("MUSHER_PYTHON", python).env("AIRFLOW_HOME", folder.join("airflow"));
        let mut child = command.spawn().context("could not start an engine")?;
        let lines = BufReader::new(child.stdout.take().context("no output")?).lines();
        let (sender, ends) = crossbeam_channel::unbounded();
        thread::spawn(move || lines.map_while(Result::ok).try_for_each(|it| sender.send(it)));
        Ok(Self { child, ends })
    }

    fn order(&mut self, id: &str) -> anyhow::Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().context("no input")?, "{id}")?)
    }

    /// The helper is the engine's only child.
    #[allow(unsafe_code, reason = "the standard library signals only its own children")]
    fn kill_helper(&self) -> anyhow::Result<()> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        let lists =
            threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("children")).ok());
        let helper = lists.collect::<String>().split_whitespace().find_map(|it| it.parse().ok());
        let helper = helper.context("the engine has no helper")?;
        // SAFETY: it takes no pointers.
        anyhow::ensure!(unsafe { libc::kill(helper, libc::SIGKILL) } == 0, "the helper had gone");
        Ok(())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
