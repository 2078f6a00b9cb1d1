//! The nodes on one new schema. Whenever the parent waits, it keeps them busy and judges them.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use musher::Timestamp;

use super::Group;
use super::audit::Audit;
use super::journal::{Line, Reader};
use super::node::{Instruction, Posting};
use super::process::Process;
use crate::campaign::Halt;
use crate::ledger::{Entry, Execution, Ledger, violation};
use crate::plan::{Errand, PATIENCE};
use crate::setup::Setup;
use crate::tally::Tally;
use crate::workload::Order;

const CLIENTS_PER_NODE: usize = 6;
const POLL: Duration = Duration::from_millis(5);
/// How long after an outage a read may still be giving up on the database.
const AFTERMATH: Duration = Duration::from_secs(10);

pub struct Fleet<'a> {
    pub posting: Posting,
    pub nodes: Vec<Process>,
    pub journal: Reader,
    pub ledger: Ledger,
    pub audit: Audit,
    pub rng: &'a mut Rng,
    pub tally: &'a mut Tally,
    pub takes_orders: bool,
    /// When a node was last frozen, or the database last away.
    pub last_outage: Option<Instant>,
    wait_max: Duration,
    orders: u32,
}

impl<'a> Fleet<'a> {
    /// It has no nodes yet.
    pub fn new(
        group: &Group,
        setup: Setup,
        folder: &Path,
        rng: &'a mut Rng,
        tally: &'a mut Tally,
    ) -> Result<Self, Halt> {
        // Not from the seed, or the same command would meet its own data again.
        let schema = format!("chaos_{:016x}", fastrand::u64(..));
        tally.say(format_args!("in the new schema {schema}, which is kept"));
        let (url, journal) = (group.url_of(&schema), folder.join("journal"));
        let first_date =
            Timestamp::from_micros(Timestamp::now().as_micros() / 1_000_000 * 1_000_000);
        Ok(Self {
            journal: Reader::create(&journal)?,
            posting: Posting { url, journal, setup, node: 0, build: 0, first_date },
            nodes: Vec::new(),
            ledger: Ledger::of_group(),
            audit: Audit::new(first_date),
            rng,
            tally,
            takes_orders: true,
            last_outage: None,
            wait_max: PATIENCE * 4 + group.lease() * 2,
            orders: 0,
        })
    }

    pub fn start_node(&mut self, node: usize) -> Result<(), Halt> {
        self.nodes.insert(node, Process::start(&Posting { node, ..self.posting.clone() })?);
        Ok(())
    }

    /// Starts a node in place of one that has ended. Another takes up its clients' orders.
    pub fn replace_node(&mut self, node: usize) -> Result<(), Halt> {
        self.attend()?;
        let orders = std::mem::take(&mut self.nodes.remove(node).orders);
        self.start_node(node)?;
        let heir = (node + 1) % self.nodes.len();
        orders.iter().for_each(|order| self.take_up(order, heir));
        Ok(())
    }

    /// Waits until nothing is `awaited`. What it names, if that takes too long, is a violation.
    pub fn wait_for(
        &mut self,
        mut awaited: impl FnMut(&mut Self) -> Result<Option<String>, Halt>,
    ) -> Result<(), Halt> {
        let began = Instant::now();
        loop {
            self.attend()?;
            let Some(what) = awaited(self)? else { return Ok(()) };
            if began.elapsed() > self.wait_max {
                return Err(violation!(Progress, "{:?} passed, and {what}", self.wait_max).into());
            }
            thread::sleep(POLL);
        }
    }

    pub fn pass(&mut self, time: Duration) -> Result<(), Halt> {
        let began = Instant::now();
        self.wait_for(|_| Ok((began.elapsed() < time).then(String::new)))
    }

    pub fn attend(&mut self) -> Result<(), Halt> {
        while let Some(line) = self.journal.next()? {
            self.hear(line)?;
        }
        for node in self.nodes.iter_mut().filter(|node| !node.is_ending) {
            if let Some(status) = node.status()? {
                return Err(violation!(CleanStop, "a node died: {status}").into());
            }
            while self.takes_orders && node.orders.len() < CLIENTS_PER_NODE {
                self.orders += 1;
                let id = format!("{:04x}-{}", self.rng.u16(..), self.orders);
                node.assign(Errand::new(Order::random(id, 0, self.rng)));
            }
        }
        Ok(())
    }

    fn hear(&mut self, line: Line) -> Result<(), Halt> {
        match line {
            Line::Ledger(entry) => {
                if let Entry::Executed(Execution { task, token: Some(token), .. }) = &entry
                    && let Some(node) = self.holder_of(&task.order)
                {
                    self.nodes[node]
                        .instruct(&Instruction::Token(task.order.clone(), token.clone()));
                }
                self.tally.note(&entry);
                self.ledger.enter(entry)?;
            }
            Line::Done(order) => self.nodes.iter_mut().for_each(|it| _ = it.orders.remove(&order)),
            Line::Deferred { order, why } => {
                if self.last_outage.is_none_or(|time| time.elapsed() > AFTERMATH) {
                    return Err(violation!(Integrity, "with the database there: {why}").into());
                }
                self.tally.count("reads that gave up during an outage");
                self.holder_of(&order).into_iter().for_each(|node| self.take_up(&order, node));
            }
            Line::Entered { stamp, key } => self.audit.enter(stamp, key)?,
            Line::Left { stamp } => self.audit.leave(&stamp),
            Line::Worked(shift) => {
                if self.audit.work(shift)? {
                    self.tally.count("scheduled dates");
                }
            }
        }
        Ok(())
    }

    fn holder_of(&self, order: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.orders.contains(order))
    }

    /// Has a new client do what is left of an order, if anything is.
    fn take_up(&mut self, order: &str, node: usize) {
        self.nodes[node].orders.remove(order);
        let errand = self.ledger.errands().into_iter().find(|errand| errand.order.id == order);
        errand.into_iter().for_each(|errand| self.nodes[node].assign(errand));
    }
}
