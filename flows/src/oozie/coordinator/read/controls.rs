//! Frequencies, and `<controls>`.

use std::time::Duration;

use musher::Timestamp;
use musher::schedule::Zone;

use super::Reader;
use crate::Problem;
use crate::oozie::Element;
use crate::oozie::coordinator::frequency::{Cron, Frequency, Steps};
use crate::oozie::coordinator::time::{self, Unit};
use crate::oozie::coordinator::{Controls, Execution};

/// Oozie's cap, of 60 days.
const TIMEOUT_MINUTES_MAX: i64 = 86_400;
/// Oozie's cap on `throttle`. Here it also stands for a `concurrency` with no limit.
const ACTIONS_MAX: i64 = 500;

impl Reader<'_, '_> {
    pub(super) fn frequency(
        &mut self,
        element: &Element,
        start: Option<Timestamp>,
        zone: Option<Zone>,
    ) -> Option<Frequency> {
        let (text, (unit, is_at_end)) = self.measure(element, element.attribute("frequency"))?;
        let remedy = "write it like `${coord:days(1)}`, `60` or `0 3 * * MON-FRI`";
        let count = match text.parse::<i64>().map(u32::try_from) {
            Ok(Ok(count @ 1..)) => count,
            Ok(_) => {
                return self.refuse(element, "E1003", format!("the frequency is {text}"), remedy);
            }
            Err(_) => {
                let cron =
                    Cron::new(&text, start.unwrap_or_default(), zone.unwrap_or_else(Zone::utc));
                let refuse = |cause| self.refuse(element, "E1003", cause, remedy);
                return cron.map(|it| Some(Frequency::Cron(it.into()))).unwrap_or_else(refuse);
            }
        };
        if unit == Unit::Minute && count < 5 && element.name == "coordinator-app" {
            let message = "by default, Oozie refuses a frequency of under five minutes";
            let problem = Problem::warning("E1003", message).suggest("Musher runs it as it is");
            self.findings.add(element, problem);
        }
        let (start, zone) = (start?, zone?);
        let first = if is_at_end { time::end_of(unit, start, &zone)? } else { start };
        Some(Frequency::Steps(Steps { first, count, unit, zone }))
    }

    pub(super) fn controls(&mut self) -> Option<Controls> {
        let timeout = self.control("timeout", 120);
        let (concurrency, throttle) =
            (self.control("concurrency", 1), self.control("throttle", 12));
        let mut execution = Some(Execution::Fifo);
        for element in self.root.all("controls").flat_map(|it| it.all("execution")) {
            let text = self.text(element, &element.text)?.to_uppercase();
            execution = serde_json::from_value(text.clone().into()).ok().or_else(|| {
                let message = format!("`{text}` is not an execution order");
                self.refuse(element, "E1002", message, "write FIFO, LIFO, LAST_ONLY or NONE")
            });
        }
        if concurrency == Some(0) {
            let (place, remedy) = (self.root.child("controls")?, "pause the schedule instead");
            return self.refuse(
                place,
                "E1002",
                "with a `concurrency` of 0, nothing would run",
                remedy,
            );
        }
        let capped =
            |value: i64, least, most| if (least..=most).contains(&value) { value } else { most };
        Some(Controls {
            timeout: Duration::from_secs(60 * capped(timeout?, 0, TIMEOUT_MINUTES_MAX) as u64),
            concurrency: capped(concurrency?, 1, ACTIONS_MAX) as u32,
            execution: execution?,
            throttle: capped(throttle?, 1, ACTIONS_MAX) as u32,
        })
    }

    /// A length of time is given in minutes.
    fn control(&mut self, name: &str, default: i64) -> Option<i64> {
        let element = self.root.child("controls").and_then(|it| it.child(name));
        let Some(element) = element.filter(|it| !it.text.is_empty()) else { return Some(default) };
        let (text, (unit, _)) = self.measure(element, &element.text)?;
        let Ok(number) = text.parse::<i64>() else {
            return self.refuse(
                element,
                "E1002",
                format!("`{name}` is `{text}`"),
                "give a whole number",
            );
        };
        Some(number.saturating_mul(match unit {
            Unit::Minute => 1,
            Unit::Day => 1440,
            Unit::Week => 7 * 1440,
            Unit::Month => 30 * 1440,
        }))
    }
}
