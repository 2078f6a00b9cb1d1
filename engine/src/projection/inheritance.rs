//! The idempotency keys that a rewound run has from its earlier self.
//!
//! A call takes the key of the first earlier call that had the same activity and input, and whose
//! key is still free. So a key stays with its effect even if the code now takes another path.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use musher_storage::RunKey;

use crate::model::payload::Payloads;
use crate::model::{EarlierCall, Error, Event, EventKind, Payload};

type Name = Cow<'static, str>;

#[derive(Debug, Default)]
pub(crate) struct Inheritance {
    taken: BTreeMap<u32, Arc<EarlierCall>>,
    /// By their activities and the digests of their inputs.
    free: BTreeMap<(Name, String), VecDeque<Arc<EarlierCall>>>,
    /// Folding cannot read values, so these two wait for [`Self::pair`].
    unread: Vec<Arc<EarlierCall>>,
    unpaired: VecDeque<(u32, Name, Payload)>,
}

impl Inheritance {
    /// The calls that the run has `copied` come first in `calls`.
    pub(super) fn new(calls: &[EarlierCall], copied: &[u32]) -> Self {
        let mut calls = calls.iter().cloned().map(Arc::new);
        let taken = copied.iter().copied().zip(calls.by_ref()).collect();
        Self { taken, unread: calls.rev().collect(), ..Self::default() }
    }

    pub(super) fn note_call(&mut self, op: u32, activity: &Name, input: &Payload) {
        if !self.unread.is_empty() || !self.free.is_empty() {
            self.unpaired.push_back((op, activity.clone(), input.clone()));
        }
    }

    pub(crate) fn of(
        &mut self,
        op: u32,
        payloads: &Payloads,
    ) -> Result<Option<Arc<EarlierCall>>, Error> {
        self.pair(payloads)?;
        Ok(self.taken.get(&op).cloned())
    }

    /// It goes on from where it was if it has failed.
    fn pair(&mut self, payloads: &Payloads) -> Result<(), Error> {
        while let Some(call) = self.unread.last() {
            let digest = payloads.decode(&call.input_digest, "the digest of an earlier call")?;
            self.free.entry((call.activity.clone(), digest)).or_default().extend(self.unread.pop());
        }
        while let Some((op, activity, input)) = self.unpaired.front() {
            let like = (activity.clone(), payloads.digest(input)?);
            if let Some(calls) = self.free.get_mut(&like) {
                self.taken.extend(calls.pop_front().map(|call| (*op, call)));
                if calls.is_empty() {
                    self.free.remove(&like);
                }
            }
            self.unpaired.pop_front();
        }
        Ok(())
    }

    /// What the run with these `events` leaves to its next self, which copies `length` of them: its
    /// calls, and the keys that it has not used.
    pub(crate) fn pass_on(
        mut self,
        (run, events, length): (RunKey, &[Event], u32),
        payloads: &Payloads,
    ) -> Result<Vec<EarlierCall>, Error> {
        self.pair(payloads)?;
        let mut calls = BTreeMap::new();
        for (position, event) in (0..).zip(events) {
            match &event.kind {
                EventKind::ActivityCalled { op, name, input, .. } => {
                    let input_digest = if position < length {
                        Payload::null()
                    } else {
                        // Through the codec, or it would confirm a guess at the input.
                        payloads.encode(&payloads.digest(input)?, "a digest")?
                    };
                    let earlier = self.taken.get(op).map(|it| (it.run, it.op, it.result));
                    let (run, first, result) = earlier.unwrap_or((run, *op, None));
                    let activity = name.clone();
                    let call = EarlierCall { activity, run, op: first, result, input_digest };
                    calls.insert(*op, call);
                }
                EventKind::OperationCompleted { op, .. } => {
                    calls.entry(*op).and_modify(|call| call.result = Some((run, position)));
                }
                _ => {}
            }
        }
        let unused = self.free.into_values().flatten().map(Arc::unwrap_or_clone);
        Ok(calls.into_values().chain(unused).collect())
    }
}
