//! Whether an action's inputs are there.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::dataset::{Dataset, INSTANCES_MAX, Pick, Selection};
use super::functions::Uris;
use crate::oozie::files::Presence;

/// The most missing paths that are named.
const NAMED_MAX: usize = 20;
/// How many instances `latest` and `future` ask about at first.
const FIRST_BATCH: usize = 16;

/// An element of `<input-logic>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Logic {
    /// What `coord:dataIn` knows it by.
    pub(super) name: Option<String>,
    pub(super) operator: Operator,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operator {
    And(Vec<Logic>),
    Or(Vec<Logic>),
    /// One input, or for `<combine>` several, of which each fills the gaps in those before it.
    Inputs {
        names: Vec<String>,
        min: Option<usize>,
        wait: Duration,
    },
}

/// All that an action waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Needs {
    pub(super) inputs: Vec<Selection>,
    pub(super) logic: Logic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::oozie) enum Readiness {
    Ready(Uris),
    Lacking(Lack),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Lack {
    /// The first of the missing paths.
    pub(in crate::oozie) paths: Vec<String>,
    count: usize,
    /// Why some could not be looked for.
    trouble: Option<String>,
}

/// Says which of some paths exist, or gives `None` if it must be asked again shortly.
pub(in crate::oozie) type Ask<'a> = &'a dyn Fn(&[String]) -> Option<Vec<Presence>>;

/// An instance's URI, or else the path that is missing.
type Slot = Result<String, String>;

struct Look<'a> {
    ask: Ask<'a>,
    waited: Duration,
    slots: BTreeMap<&'a str, Vec<Slot>>,
    found: Uris,
    lack: Lack,
}

impl Logic {
    /// That of a coordinator with no `<input-logic>`.
    pub(super) fn all_of(names: impl Iterator<Item = String>) -> Self {
        let whole = |name| Operator::Inputs { names: vec![name], min: None, wait: Duration::ZERO };
        let each = names.map(|name| Self { name: None, operator: whole(name) });
        Self { name: None, operator: Operator::And(each.collect()) }
    }

    /// Gives each name that it has the URIs of all the inputs under it.
    pub(super) fn name_all(&self, uris: &mut Uris) -> Vec<String> {
        let all: Vec<_> = match &self.operator {
            Operator::And(parts) | Operator::Or(parts) => {
                parts.iter().flat_map(|part| part.name_all(uris)).collect()
            }
            Operator::Inputs { names, .. } => {
                names.iter().filter_map(|name| uris.get(name)).flatten().cloned().collect()
            }
        };
        uris.extend(self.name.clone().map(|name| (name, all.clone())));
        all
    }
}

impl Needs {
    pub(in crate::oozie) fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// Gives `None` if `ask` has.
    pub(in crate::oozie) fn look(&self, ask: Ask, waited: Duration) -> Option<Readiness> {
        let (slots, found, lack) = Default::default();
        let mut look = Look { ask, waited, slots, found, lack };
        look.look_for(&self.inputs)?;
        self.logic.name_all(&mut look.found);
        for (name, slots) in &look.slots {
            look.found.insert((*name).into(), slots.iter().flatten().cloned().collect());
        }
        Some(match look.judge(&self.logic) {
            Some(_) => Readiness::Ready(look.found),
            None => Readiness::Lacking(look.lack),
        })
    }
}

impl<'a> Look<'a> {
    fn look_for(&mut self, inputs: &'a [Selection]) -> Option<()> {
        let flags = |Selection { dataset, picks, .. }: &'a Selection| {
            let uris =
                picks.iter().filter(|it| it.is_fixed()).flat_map(|it| it.uris(dataset)).flatten();
            uris.map(|uri| dataset.flag_of(&uri))
        };
        let mut answers = (self.ask)(&Vec::from_iter(inputs.iter().flat_map(flags)))?.into_iter();
        for Selection { name, dataset, picks } in inputs {
            let mut slots = Vec::new();
            for pick in picks {
                if !pick.is_fixed() {
                    slots.extend(self.count(dataset, pick)?);
                    continue;
                }
                for (uri, answer) in pick.uris(dataset).into_iter().flatten().zip(&mut answers) {
                    self.lack.trouble = self.lack.trouble.take().or(answer.clone().err());
                    slots.push(if answer == Ok(true) {
                        Ok(uri)
                    } else {
                        Err(dataset.flag_of(&uri))
                    });
                }
            }
            self.slots.insert(name, slots);
        }
        Some(())
    }

    /// Goes through the instances for `latest` or `future`, until enough exist.
    fn count(&mut self, dataset: &Dataset, pick: &Pick) -> Option<Vec<Slot>> {
        let (indexes, from, to): (Vec<_>, _, _) = match *pick {
            Pick::Latest { index, from, to } => {
                (((index - INSTANCES_MAX).max(0)..=index).rev().collect(), from, to)
            }
            Pick::Future { index, from, to, limit } => {
                ((index..=index + limit).collect(), from, to)
            }
            _ => return Some(Vec::new()),
        };
        let (mut present, mut rest, mut batch) = (Vec::new(), &indexes[..], FIRST_BATCH);
        'search: while present.len() <= to && !rest.is_empty() {
            let next;
            (next, rest) = rest.split_at(batch.min(rest.len()));
            batch *= 8;
            let uris = dataset.uris(next.iter().copied()).unwrap_or_default();
            let flags: Vec<_> = uris.iter().map(|uri| dataset.flag_of(uri)).collect();
            for (uri, answer) in uris.into_iter().zip((self.ask)(&flags)?) {
                match answer {
                    Ok(exists) => present.extend(exists.then_some(uri)),
                    // To pass over it could give an older instance than the one that is meant.
                    Err(trouble) => {
                        self.lack.trouble.get_or_insert(trouble);
                        break 'search;
                    }
                }
            }
        }
        let slot = |(at, written): (usize, String)| {
            present.get(at).cloned().ok_or_else(|| format!("{written} of {}", dataset.template))
        };
        Some((from..).zip(pick.uris(dataset).unwrap_or_default()).map(slot).collect())
    }

    /// The URIs that it stands for, if it is met.
    fn judge(&mut self, logic: &Logic) -> Option<Vec<String>> {
        let uris = match &logic.operator {
            Operator::And(parts) => {
                let each: Vec<_> = parts.iter().map(|part| self.judge(part)).collect();
                // This is Oozie's order.
                each.into_iter().rev().collect::<Option<Vec<_>>>().map(|it| it.concat())
            }
            Operator::Or(parts) => {
                let before = self.lack.clone();
                let each: Vec<_> = parts.iter().map(|part| self.judge(part)).collect();
                each.into_iter().flatten().next().inspect(|_| self.lack = before)
            }
            Operator::Inputs { names, min, wait } => self.gather(names, *min, *wait),
        };
        self.found.extend(logic.name.clone().map(|it| (it, uris.clone().unwrap_or_default())));
        uris
    }

    fn gather(
        &mut self,
        names: &[String],
        min: Option<usize>,
        wait: Duration,
    ) -> Option<Vec<String>> {
        let inputs: Vec<_> = names.iter().filter_map(|name| self.slots.get(&**name)).collect();
        let best = |(at, own): (usize, &Slot)| {
            inputs.iter().filter_map(|it| it.get(at)).find(|it| it.is_ok()).unwrap_or(own).clone()
        };
        let slots: Vec<_> = inputs.first()?.iter().enumerate().map(best).collect();
        let uris: Vec<_> = slots.iter().flatten().cloned().collect();
        // What could not be looked for is not known to be missing.
        let will_do = self.waited >= wait && self.lack.trouble.is_none();
        if uris.len() == slots.len() || will_do && min.is_some_and(|min| uris.len() >= min) {
            return Some(uris);
        }
        self.lack.count += slots.len() - uris.len();
        self.lack.paths.extend(slots.into_iter().filter_map(Result::err));
        self.lack.paths.truncate(NAMED_MAX);
        None
    }
}

impl std::fmt::Display for Lack {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.paths.join(", "))?;
        if self.count > self.paths.len() {
            write!(f, " and {} more", self.count - self.paths.len())?;
        }
        self.trouble.iter().try_for_each(|trouble| write!(f, " (looking failed: {trouble})"))
    }
}
