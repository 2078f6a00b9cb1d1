//! Costly turns that wait for a lane. Workflows take turns, so that one cannot keep out the others.

use std::collections::VecDeque;

use crate::workflow::Activation;

/// A queue for each workflow, and none is empty.
#[derive(Default)]
pub(super) struct Waiting(VecDeque<VecDeque<Activation>>);

impl Waiting {
    pub(super) fn push(&mut self, activation: Activation) {
        match self.0.iter_mut().find(|queue| queue[0].workflow == activation.workflow) {
            Some(queue) => queue.push_back(activation),
            None => self.0.push_back([activation].into()),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The workflows that wait, in the order of their turns.
    pub(super) fn workflows(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|queue| &*queue[0].workflow)
    }

    /// Takes the first turn of the workflow at this place, which then goes last.
    pub(super) fn take(&mut self, place: usize) -> Option<Activation> {
        let mut queue = self.0.remove(place)?;
        let activation = queue.pop_front();
        self.0.extend(Some(queue).filter(|queue| !queue.is_empty()));
        activation
    }
}
