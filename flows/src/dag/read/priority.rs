//! Airflow's `weight_rule`: how tasks' weights add up to their priorities.

use serde::Deserialize;

use super::keys::Keys;
use crate::dag::model::{Task, downstream};

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::dag) enum WeightRule {
    /// A task's weight, and that of every task after it.
    Downstream,
    Upstream,
    Absolute,
}

impl WeightRule {
    pub(super) fn read(keys: &Keys<'_>) -> Option<Self> {
        let Some(rule) = keys.get("weight_rule") else { return Some(Self::Downstream) };
        match rule.text()?.to_lowercase().as_str() {
            "downstream" => Some(Self::Downstream),
            "upstream" => Some(Self::Upstream),
            "absolute" => Some(Self::Absolute),
            _ => rule.expected("`downstream`, `upstream` or `absolute`"),
        }
    }
}

/// Turns each task's weight into its priority. `order` has every task after all that it follows.
pub(in crate::dag) fn add_up(tasks: &mut [Task], rules: &[WeightRule], order: &[usize]) {
    let weights: Vec<_> = tasks.iter().map(|task| i64::from(task.priority)).collect();
    let before: Vec<_> = tasks.iter().map(|task| task.upstream.clone()).collect();
    let backwards: Vec<_> = order.iter().rev().copied().collect();
    for (rule, next, order) in [
        (WeightRule::Downstream, &downstream(tasks), &backwards[..]),
        (WeightRule::Upstream, &before, order),
    ] {
        if !rules.contains(&rule) {
            continue;
        }
        let totals = totals(&weights, next, order);
        for task in (0..tasks.len()).filter(|task| rules[*task] == rule) {
            tasks[task].priority = totals[task].clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        }
    }
}

/// For each task, its weight and those of all that `next` leads to, each counted once.
fn totals(weights: &[i64], next: &[Vec<usize>], order: &[usize]) -> Vec<i64> {
    let mut totals = vec![0; weights.len()];
    // A block of tasks at a time, so that which of them a task reaches fits in one number.
    for (block, of_block) in weights.chunks(u128::BITS as usize).enumerate() {
        let (first, mut reached) = (block * u128::BITS as usize, vec![0_u128; weights.len()]);
        let unusual: Vec<_> = of_block.iter().enumerate().filter(|(_, it)| **it != 1).collect();
        for &task in order {
            let is_in_block = (first..first + of_block.len()).contains(&task);
            let own = if is_in_block { 1 << (task - first) } else { 0 };
            reached[task] = next[task].iter().fold(own, |bits, other| bits | reached[*other]);
            let among = unusual.iter().filter(|(bit, _)| reached[task] >> bit & 1 == 1);
            let extra: i64 = among.map(|(_, weight)| **weight - 1).sum();
            totals[task] += i64::from(reached[task].count_ones()) + extra;
        }
    }
    totals
}
