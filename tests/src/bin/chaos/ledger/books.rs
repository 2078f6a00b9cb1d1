//! Promise 8: each charge in the bank's books has reached the code, or is shown to an operator.

use musher::EventKind;

use super::{History, Verdict, require};

/// One order's charges.
#[derive(Clone, Default)]
pub struct Books {
    /// Those of the current life. Earlier ones may have been overtaken by the crash.
    recent: Vec<String>,
    is_refunded: bool,
    pub shown: Vec<String>,
}

impl Books {
    pub fn begin_life(&mut self) {
        self.recent.clear();
    }

    pub fn charge(&mut self, receipt: String) -> Verdict {
        require!(!self.is_refunded, Bank, "`{receipt}` was charged after the refund");
        self.recent.push(receipt);
        Ok(())
    }

    pub fn refund(&mut self) {
        self.is_refunded = true;
    }

    /// `result` is the code's own word on which receipts it read.
    pub fn check(&self, result: &str, histories: &[History]) -> Verdict {
        let recorded = histories.iter().flatten().filter_map(|event| receipt_in(&event.kind));
        for receipt in recorded.chain(self.recent.iter().cloned()) {
            let read = result.split("; ").filter(|it| *it == receipt).count();
            let shown = self.shown.iter().filter(|it| **it == receipt).count();
            require!(read + shown == 1, Bank, "`{receipt}` was read {read} times, shown {shown}");
        }
        Ok(())
    }
}

pub fn receipt_in(event: &EventKind) -> Option<String> {
    match event {
        EventKind::OperationCompleted { output, .. } | EventKind::LateResult { output, .. } => {
            output.decode().ok()
        }
        _ => None,
    }
}
