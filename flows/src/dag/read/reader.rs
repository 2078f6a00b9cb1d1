//! What is gathered while a file is read.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;

use super::tree::{Entries, Fault, Place};
use crate::{Problem, Severity, closest};

/// More would bury the first, and looking for near names takes time.
const PROBLEMS_MAX: usize = 100;

#[derive(Default)]
pub(super) struct Reader {
    problems: RefCell<Vec<(Place, Problem)>>,
    /// Those of the DAG that is being read, counting repeats.
    errors: Cell<usize>,
    /// The maps of settings, whose unread keys are warned of.
    settings: RefCell<IndexMap<*const Entries, Rc<Entries>>>,
    asked_for: RefCell<BTreeSet<&'static str>>,
    /// Defaults are copied into every task, so a small file can stand for a huge DAG.
    bytes_left: Cell<usize>,
    looked_for: RefCell<BTreeSet<PathBuf>>,
}

impl Reader {
    pub(super) fn new(bytes_max: usize) -> Self {
        Self { bytes_left: bytes_max.into(), ..Self::default() }
    }

    /// Reads one part of the file, which is lost only to errors of its own.
    pub(super) fn apart<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        self.errors.set(0);
        read().filter(|_| self.errors.get() == 0 && !self.is_spent())
    }

    pub(super) fn note(&self, place: Place, problem: Problem) {
        self.errors.set(self.errors.get() + usize::from(problem.severity == Severity::Error));
        let mut problems = self.problems.borrow_mut();
        let alike = problems.iter().filter(|(_, other)| other.severity == problem.severity);
        let (alike, noted) = (alike.count(), (place, problem));
        if alike < PROBLEMS_MAX && !problems.contains(&noted) {
            problems.push(noted);
        }
    }

    pub(super) fn warn(
        &self,
        place: Place,
        code: &'static str,
        message: impl Display,
        remedy: impl Display,
    ) {
        self.note(place, Problem::warning(code, message).suggest(remedy));
    }

    /// Notes an error, and gives nothing.
    pub(super) fn refuse<T>(
        &self,
        place: Place,
        code: &'static str,
        message: impl Display,
        remedy: impl Display,
    ) -> Option<T> {
        self.note(place, Problem::error(code, message).suggest(remedy));
        None
    }

    /// Notes the fault and gives nothing, if there is one.
    pub(super) fn admit(&self, fault: Option<&Fault>) -> Option<()> {
        let Some((place, problem)) = fault.map(|it| &**it) else { return Some(()) };
        self.note(*place, problem.clone());
        None
    }

    /// Whether reading on in this DAG would be of no use.
    pub(super) fn has_given_up(&self) -> bool {
        self.is_spent() || self.errors.get() >= PROBLEMS_MAX
    }

    pub(super) fn is_spent(&self) -> bool {
        self.bytes_left.get() == 0
    }

    pub(super) fn spend(&self, place: Place, bytes: usize) -> Option<()> {
        let left = self.bytes_left.get();
        self.bytes_left.set(left.saturating_sub(bytes));
        match left {
            0 => None,
            _ if left > bytes => Some(()),
            _ => {
                let message = "with its defaults written out, the file is too large";
                self.refuse(place, "too-large", message, "split it")
            }
        }
    }

    pub(super) fn expect_to_read(&self, settings: &Rc<Entries>) {
        self.settings.borrow_mut().insert(Rc::as_ptr(settings), settings.clone());
    }

    /// Makes these the names that a misspelt key may have been meant to be.
    pub(super) fn know(&self, names: &[&'static str]) {
        self.asked_for.borrow_mut().extend(names);
    }

    /// Whether a file is there. What is read depends on it from now on, either way.
    pub(super) fn finds(&self, path: &Path) -> bool {
        self.looked_for.borrow_mut().insert(path.into());
        path.is_file()
    }

    pub(super) fn looked_for(&self) -> BTreeSet<PathBuf> {
        self.looked_for.take()
    }

    /// Every problem, with a warning for each key that nothing read.
    pub(super) fn finish(self) -> Vec<(Place, Problem)> {
        let is_valid = self.problems.borrow().iter().all(|(_, it)| it.severity != Severity::Error);
        let (known, settings, mut seen) =
            (self.asked_for.take(), self.settings.take(), HashSet::new());
        let unread = settings.values().flat_map(|entries| entries.iter());
        let unread = unread.filter(|(_, it)| !it.was_read.get() && seen.insert(Rc::as_ptr(it)));
        for (name, entry) in unread.take(PROBLEMS_MAX) {
            let remedy = match closest(name, known.iter().copied()) {
                Some(near) if near != &**name => format!("did you mean `{near}`?"),
                // An error may have stopped the reading short of this key.
                _ if !is_valid => continue,
                _ => "remove it; docs/dags.md lists the keys, and where each belongs".into(),
            };
            let message = format!("`{name}` is not used here, and has no effect");
            self.warn(entry.key.place, "unused-key", message, remedy);
        }
        self.problems.take()
    }
}
