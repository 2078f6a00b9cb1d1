//! Listing the runs of a view.
//!
//! The recent commits and the tables each offer candidates in order. A candidate may be out of date,
//! so its current summary decides.

use std::cmp::Ordering;
use std::iter;
use std::ops::Bound;

use super::memtable::Memtable;
use super::rows::{self, Family};
use super::tables::{Span, may_match};
use super::view::View;
use crate::codec::SummaryRef;
use crate::{Error, Filter, RunKey, Summary};

type Runs<'a> = Box<dyn Iterator<Item = Result<Summary, Error>> + 'a>;

impl View {
    /// Every run past the cursor that matches, in the filter's order.
    pub(super) fn matching<'a>(&'a self, filter: &'a Filter) -> Runs<'a> {
        let stored = match &filter.id_prefix {
            Some(prefix) => self.stored_by_id(filter, prefix),
            None => self.stored_by_age(filter),
        };
        let recent = self.layers().map(|layer| match &filter.id_prefix {
            Some(prefix) => self.recent_by_id(layer, filter, prefix),
            None => self.recent_by_age(layer, filter),
        });
        recent.fold(stored, |all, more| interleave(filter, all, more))
    }

    fn recent_by_id<'a>(
        &'a self,
        layer: &'a Memtable,
        filter: &'a Filter,
        prefix: &str,
    ) -> Runs<'a> {
        let after = filter.after.as_ref().map(|cursor| (&*cursor.id, cursor.key));
        let mut named = Vec::new();
        for (&run, change) in &layer.runs {
            match change.summary() {
                Ok(summary) => named.extend(summary.map(|summary| (summary.id, run))),
                Err(error) => return Box::new(iter::once(Err(error))),
            }
        }
        named.retain(|&run| run.0.starts_with(prefix) && Some(run) > after);
        named.sort_unstable();
        self.confirmed(filter, named.into_iter().map(|(_, run)| Ok(run)))
    }

    fn recent_by_age<'a>(&'a self, layer: &'a Memtable, filter: &'a Filter) -> Runs<'a> {
        let cursor = filter.after.as_ref().map_or(Bound::Unbounded, |it| Bound::Excluded(it.key));
        let changes: Box<dyn Iterator<Item = _>> = if filter.oldest_first {
            Box::new(layer.runs.range((cursor, Bound::Unbounded)))
        } else {
            Box::new(layer.runs.range((Bound::Unbounded, cursor)).rev())
        };
        let candidates = changes.map(|(&run, change)| {
            Ok(change.summary()?.is_some_and(|it| is_candidate(filter, &it)).then_some(run))
        });
        self.confirmed(filter, candidates.filter_map(Result::transpose))
    }

    fn stored_by_id<'a>(&'a self, filter: &'a Filter, prefix: &str) -> Runs<'a> {
        let after = filter.after.as_ref();
        let from = after.map(|it| rows::id_key(&it.id, it.key).successor());
        let found = self.stack.scan(Span::of(Family::Id.key().name_prefix(prefix)).from(from));
        self.confirmed(filter, found.map(|found| found?.decode(|row| rows::run_of(row.key))))
    }

    fn stored_by_age<'a>(&'a self, filter: &'a Filter) -> Runs<'a> {
        let cursor = filter.after.as_ref().map(|cursor| Family::Summary.key().run(cursor.key));
        let all = Span::of(Family::Summary.key());
        let span = if filter.oldest_first {
            all.from(cursor.map(rows::Key::successor))
        } else {
            all.until(cursor).backward()
        };
        let candidates = self.stack.scan_where(span, may_match(filter)).map(|found| {
            found?.decode(|row| {
                let wanted = is_candidate(filter, &SummaryRef::decode(row.value)?);
                wanted.then(|| rows::run_of(row.key)).transpose()
            })
        });
        self.confirmed(filter, candidates.filter_map(Result::transpose))
    }

    fn confirmed<'a>(
        &'a self,
        filter: &'a Filter,
        candidates: impl Iterator<Item = Result<RunKey, Error>> + 'a,
    ) -> Runs<'a> {
        let current = candidates.map(|run| Ok(self.summary(run?)?.filter(|it| filter.matches(it))));
        Box::new(current.filter_map(Result::transpose))
    }
}

/// Rules out most runs that do not match, without copying their summaries.
fn is_candidate(filter: &Filter, run: &SummaryRef<'_>) -> bool {
    (filter.statuses.is_empty() || filter.statuses.contains(&run.status))
        && filter.workflow.as_deref().is_none_or(|name| name == run.workflow)
        && filter.labels.iter().all(|(name, value)| run.labels.contains(&(name, value)))
}

/// Joins two ordered series, giving once a run that is in both.
fn interleave<'a>(filter: &'a Filter, left: Runs<'a>, right: Runs<'a>) -> Runs<'a> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    Box::new(iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some(Ok(a)), Some(Ok(b))) => order(filter, a, b),
            (Some(Err(_)), _) | (_, None) => Ordering::Less,
            (_, Some(_)) => Ordering::Greater,
        };
        if order.is_eq() {
            right.next();
        }
        if order.is_le() { left.next() } else { right.next() }
    }))
}

fn order(filter: &Filter, a: &Summary, b: &Summary) -> Ordering {
    match (&filter.id_prefix, filter.oldest_first) {
        (Some(_), _) => (&a.id, a.key).cmp(&(&b.id, b.key)),
        (None, true) => a.key.cmp(&b.key),
        (None, false) => b.key.cmp(&a.key),
    }
}
