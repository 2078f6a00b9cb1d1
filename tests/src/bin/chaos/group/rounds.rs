//! The faults, which take turns, and the calm after them.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, anyhow};
use musher::store::verify;
use musher::{Engine, Error, Filter, Timestamp};
use musher_storage::Partition;
use musher_storage::postgres::{Member, PostgresStore};

use super::Group;
use super::fleet::Fleet;
use super::node::Instruction;
use crate::campaign::Halt;
use crate::ledger::violation;
use crate::tally::Tally;
use crate::workload::EPHEMERAL;

/// The ledger keeps every order, so a schema is retired before that gets slow.
const ROUNDS: usize = 50;
const BRIEF_CUTS: usize = 5;
const BRIEF_CUT_PAUSE: Duration = Duration::from_millis(150);
const PEACE_MILLISECONDS: u64 = 800;
/// Keeps the parent's questions from being a load on the database.
const LOOK_PAUSE: Duration = Duration::from_millis(40);

#[derive(Clone, Copy)]
enum Fault<'a> {
    Kill,
    Freeze,
    Shutdown,
    Deploy,
    Cut,
    Restart(&'a str),
}

/// The times from faults until every partition had answered a call.
#[derive(Default)]
pub struct Stopwatch(BTreeMap<&'static str, Vec<Duration>>);

impl Stopwatch {
    pub fn report(self, tally: &mut Tally) {
        for (name, mut times) in self.0 {
            times.sort_unstable();
            tally.measure(format!("{name}_median_ms"), times[times.len() / 2].as_millis());
            tally.measure(format!("{name}_max_ms"), times[times.len() - 1].as_millis());
        }
    }
}

struct Rounds<'a> {
    fleet: Fleet<'a>,
    stopwatch: &'a mut Stopwatch,
    lease: Duration,
    /// A client alone, which lives through every fault.
    client: Engine,
    /// Reads the roster, and never joins.
    onlooker: Member,
}

pub fn run<'a>(group: &Group, fleet: Fleet<'a>, stopwatch: &'a mut Stopwatch) -> Result<(), Halt> {
    let store = PostgresStore::open(&fleet.posting.url)?;
    let client = Engine::builder().connect(&fleet.posting.url)?;
    let onlooker = Member::new(&store, |_| {});
    let mut rounds = Rounds { fleet, stopwatch, lease: group.lease(), client, onlooker };
    (0..group.nodes).try_for_each(|node| rounds.fleet.start_node(node))?;

    let faults =
        [Fault::Kill, Fault::Freeze, Fault::Shutdown, Fault::Deploy, Fault::Cut].into_iter();
    for fault in faults.chain(group.restart_command.map(Fault::Restart)).cycle().take(ROUNDS) {
        if !rounds.fleet.tally.is_complete() {
            rounds.play(fault)?;
        }
    }
    rounds.finish()?;
    verify(&store).map_err(|problem| violation!(Integrity, "{problem}"))?;
    Ok(())
}

impl Rounds<'_> {
    fn play(&mut self, fault: Fault) -> Result<(), Halt> {
        self.await_sharing()?;
        let peace = Duration::from_millis(self.fleet.rng.u64(..PEACE_MILLISECONDS));
        self.fleet.pass(peace)?;
        let node = self.fleet.rng.usize(..self.fleet.nodes.len());
        self.fleet.tally.count_round();
        self.fleet.tally.count(match fault {
            Fault::Kill => "kills of a node",
            Fault::Freeze => "freezes past the lease",
            Fault::Shutdown => "shutdowns of a node",
            Fault::Deploy => "rolling deploys",
            Fault::Cut => "cuts of a node's connections",
            Fault::Restart(_) => "restarts of the database",
        });
        match fault {
            Fault::Kill => self.kill(node),
            Fault::Freeze => self.freeze(node),
            Fault::Shutdown => self.shut_down(node),
            Fault::Deploy => self.deploy(),
            Fault::Cut => self.cut(node),
            Fault::Restart(command) => self.restart(command),
        }
    }

    fn kill(&mut self, node: usize) -> Result<(), Halt> {
        let began = Instant::now();
        self.fleet.journal.kills += 1;
        self.fleet.nodes[node].kill()?;
        self.time_answers("takeover", began)?;
        self.fleet.replace_node(node)
    }

    /// It wakes to find that the others have taken its partitions.
    fn freeze(&mut self, node: usize) -> Result<(), Halt> {
        self.fleet.nodes[node].freeze(true)?;
        self.fleet.pass(self.lease)?;
        self.await_answers()?;
        self.fleet.last_outage = Some(Instant::now());
        Ok(self.fleet.nodes[node].freeze(false)?)
    }

    fn shut_down(&mut self, node: usize) -> Result<(), Halt> {
        let began = Instant::now();
        self.await_exit(node)?;
        self.time_answers("handover", began)?;
        self.fleet.replace_node(node)
    }

    /// Replaces each node in turn by one of the next build.
    fn deploy(&mut self) -> Result<(), Halt> {
        self.fleet.posting.build += 1;
        for node in 0..self.fleet.nodes.len() {
            self.await_exit(node)?;
            self.fleet.replace_node(node)?;
            self.await_sharing()?;
        }
        Ok(())
    }

    /// A few brief cuts lose requests and answers. A long one loses the lease too.
    fn cut(&mut self, node: usize) -> Result<(), Halt> {
        let is_long = self.fleet.rng.bool();
        for lasting in
            if is_long { vec![self.lease * 5 / 4] } else { vec![Duration::ZERO; BRIEF_CUTS] }
        {
            self.fleet.nodes[node].instruct(&Instruction::Cut(lasting));
            self.fleet.last_outage = Some(Instant::now() + lasting);
            self.fleet.pass(lasting + BRIEF_CUT_PAUSE)?;
        }
        self.await_answers().map(drop)
    }

    fn restart(&mut self, command: &str) -> Result<(), Halt> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::null()).stdout(io::stderr());
        let mut shell = shell.spawn().context("could not run the restart command")?;
        self.fleet.last_outage = Some(Instant::now());
        self.fleet.wait_for(|fleet| {
            fleet.last_outage = Some(Instant::now());
            match shell.try_wait()? {
                None => Ok(Some("the restart command has not ended".into())),
                Some(status) if status.success() => Ok(None),
                Some(status) => Err(anyhow!("the restart command failed: {status}").into()),
            }
        })?;
        self.time_answers("resumption", Instant::now())
    }

    /// Every order and every date so far must finish, and every node must shut down cleanly.
    fn finish(mut self) -> Result<(), Halt> {
        let (now, client) = (Timestamp::now(), &self.client);
        self.fleet.takes_orders = false;
        self.fleet.wait_for(|fleet| {
            let open: Vec<_> = fleet.nodes.iter().flat_map(|node| &node.orders).collect();
            Ok((!open.is_empty()).then(|| format!("these never finished: {open:?}")))
        })?;
        self.fleet.ledger.check_finished()?;
        // One at a time, since on a slow machine the schedule has a long way to catch up.
        for date in self.fleet.audit.dates(now) {
            self.fleet.wait_for(|fleet| {
                Ok((!fleet.audit.has_run(date)).then(|| format!("the schedule skipped {date}")))
            })?;
        }
        self.fleet.wait_for(|_| {
            thread::sleep(LOOK_PAUSE);
            let left = client.list(Filter::all().workflow(EPHEMERAL.name()), 1).wait()?.runs;
            Ok(left.first().map(|run| format!("retention never deleted {run:?}")))
        })?;
        (0..self.fleet.nodes.len()).try_for_each(|node| self.await_exit(node))?;
        self.fleet.attend()
    }

    fn await_exit(&mut self, node: usize) -> Result<(), Halt> {
        self.fleet.nodes[node].ask_to_leave();
        self.fleet.wait_for(|fleet| match fleet.nodes[node].status()? {
            None => Ok(Some("a node has not shut down".into())),
            Some(status) if status.success() => Ok(None),
            Some(status) => Err(violation!(CleanStop, "a shutdown failed: {status}").into()),
        })
    }

    /// Waits until each node holds a partition, so that no fault falls on an idle one.
    fn await_sharing(&mut self) -> Result<(), Halt> {
        self.fleet.wait_for(|fleet| {
            thread::sleep(LOOK_PAUSE);
            let roster = match self.onlooker.roster() {
                Ok(roster) => roster,
                Err(error) => return Ok(Some(error.to_string())),
            };
            let mut owners: Vec<_> = roster.holders.iter().flatten().map(|it| it.0).collect();
            owners.sort_unstable();
            owners.dedup();
            Ok((owners.len() < fleet.nodes.len()).then(|| format!("a node is idle in {roster:?}")))
        })
    }

    fn time_answers(&mut self, name: &'static str, began: Instant) -> Result<(), Halt> {
        let answered = self.await_answers()?;
        self.stopwatch.0.entry(name).or_default().push(answered - began);
        Ok(())
    }

    /// Asks each partition's engine about a run that is not there. Returns when the last answered.
    fn await_answers(&mut self) -> Result<Instant, Halt> {
        let ids = Partition::all().filter_map(|partition| {
            (0u32..)
                .map(|number| format!("nobody-{number}"))
                .find(|it| Partition::of(it) == partition)
        });
        let sent: Vec<_> = ids.map(|id| self.client.by_id(id).cancel()).collect();
        let (done, outcome) = crossbeam_channel::bounded(1);
        thread::spawn(move || {
            let mut answers = sent.into_iter().map(|pending| pending.wait());
            let wrong = answers.find(|answer| !matches!(answer, Err(Error::NotFound(_))));
            done.send((wrong, Instant::now()))
        });
        self.fleet.wait_for(|_| Ok(outcome.is_empty().then(|| "a partition is silent".into())))?;
        match outcome.recv()? {
            (None, answered) => Ok(answered),
            (Some(wrong), _) => {
                Err(violation!(Results, "a client alone was told {wrong:?}").into())
            }
        }
    }
}
