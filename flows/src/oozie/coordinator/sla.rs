//! A coordinator's `<sla:info>`, whose misses become alerts.

use std::collections::BTreeMap;
use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use musher::{Context, Either, Failure, State, Timestamp, select};
use serde::{Deserialize, Serialize};

use super::functions::{ActionScope, Moment, Uris, evaluate};
use super::time;
use crate::alert::{self, Alert, Kind};
use crate::oozie::Element;
use crate::pipeline::spell;

/// The texts of its elements, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::oozie) struct Sla(BTreeMap<String, String>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Miss {
    Start,
    End,
    Duration,
}

/// What an SLA comes to for one action.
#[derive(Serialize, Deserialize)]
pub(in crate::oozie) struct Deadlines {
    nominal: Timestamp,
    limits: Vec<(Miss, Duration)>,
    contacts: Option<String>,
    message: Option<String>,
}

impl Sla {
    pub(super) fn of(info: &Element) -> Self {
        Self(info.children.iter().map(|it| (it.name.clone(), it.text.clone())).collect())
    }

    pub(super) fn deadlines(&self, moment: Moment) -> Result<Deadlines, String> {
        let (mut properties, none) = (moment.coordinator.properties.clone(), &Uris::new());
        let units = [("MINUTES", "1"), ("HOURS", "60"), ("DAYS", "1440")];
        properties.extend(units.map(|(name, minutes)| (name.into(), minutes.into())));
        let scope = ActionScope { moment, properties: &properties, inputs: none, outputs: none };
        let text = |name: &str| {
            let text = self.0.get(name).map(|text| evaluate(text, &scope)).transpose();
            let text = text.map_err(|cause| format!("the SLA's `{name}`: {cause}"))?;
            Ok::<_, String>(text.filter(|it| !it.trim().is_empty()))
        };
        let events = text("alert-events")?.map(|it| it.to_lowercase());
        let mut limits = Vec::new();
        for (miss, name, event) in [
            (Miss::Start, "should-start", "start_miss"),
            (Miss::End, "should-end", "end_miss"),
            (Miss::Duration, "max-duration", "duration_miss"),
        ] {
            let Some(minutes) = text(name)? else { continue };
            let limit = minutes.trim().parse::<f64>().ok();
            let limit = limit.and_then(|it| Duration::try_from_secs_f64(it * 60.0).ok());
            let limit =
                limit.ok_or_else(|| format!("the SLA's `{name}` is `{minutes}`, not minutes"))?;
            limits.extend(
                events.as_ref().is_none_or(|it| it.contains(event)).then_some((miss, limit)),
            );
        }
        Ok(Deadlines {
            nominal: text("nominal-time")?.map_or(Ok(moment.nominal), |it| time::parse(&it))?,
            limits,
            // Oozie mails only for the events that are listed.
            contacts: text("alert-contact")?.filter(|_| events.is_some()),
            message: text("notification-msg")?,
        })
    }

    pub(super) fn has_contacts(&self) -> bool {
        self.0.contains_key("alert-events") && self.0.contains_key("alert-contact")
    }
}

impl Deadlines {
    /// Awaits an action's work, and raises an alert for each limit that passes meanwhile.
    pub(in crate::oozie) async fn watch<T>(
        &self,
        ctx: &Context,
        subject: &str,
        began: &State<Option<Timestamp>>,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let (ctx, mut work, mut missed) = (&ctx.shielded(), pin!(work), Vec::new());
        let end = loop {
            let seen = began.get();
            let next = self.next(seen, &missed);
            if let Some((_, miss, limit)) = next.filter(|(time, ..)| *time <= ctx.now()) {
                missed.push(miss);
                alert::raise(ctx, self.alert(ctx, subject, Some((miss, limit)))).await;
                continue;
            }
            let alarm = async {
                match next {
                    Some((time, ..)) => ctx.sleep_until(time).await,
                    None => pending().await,
                }
            };
            let change = select(alarm, began.until(move |it| *it != seen));
            if let Either::Left(end) = select(&mut work, change).await {
                break end;
            }
        };
        let is_bound = |(miss, _): &&(Miss, _)| *miss == Miss::End && self.contacts.is_some();
        match (&end, self.limits.iter().find(is_bound)) {
            (Ok(_), _) if !missed.is_empty() => {
                alert::raise(ctx, self.alert(ctx, subject, None)).await
            }
            // Its contacts hear of no failure otherwise.
            (Err(failure), Some(limit))
                if !missed.contains(&Miss::End) && !failure.is_cancelled() =>
            {
                let mut alert = self.alert(ctx, subject, Some(*limit));
                alert.reason = format!("it has failed, so it cannot meet its SLA: {failure}");
                alert::raise(ctx, alert).await;
            }
            _ => {}
        }
        end
    }

    /// The first limit that can still be missed.
    fn next(
        &self,
        began: Option<Timestamp>,
        missed: &[Miss],
    ) -> Option<(Timestamp, Miss, Duration)> {
        let open = self.limits.iter().filter(|(miss, _)| !missed.contains(miss));
        let timed = open.filter_map(|&(miss, limit)| {
            let time = if miss == Miss::Duration { began? } else { self.nominal } + limit;
            let is_met = miss == Miss::Start && began.is_some_and(|began| began <= time);
            (!is_met).then_some((time, miss, limit))
        });
        timed.min_by_key(|(time, ..)| *time)
    }

    /// With no miss, it says that the action has succeeded after all.
    fn alert(&self, ctx: &Context, subject: &str, miss: Option<(Miss, Duration)>) -> Alert {
        let nominal = time::spell(self.nominal);
        let reason = match miss.map(|(miss, limit)| (miss, spell(limit))) {
            Some((Miss::Start, limit)) => {
                format!("its SLA has it start within {limit} of {nominal}")
            }
            Some((Miss::End, limit)) => format!("its SLA has it end within {limit} of {nominal}"),
            Some((Miss::Duration, limit)) => format!("its SLA has it take at most {limit}"),
            None => "it had missed its SLA".into(),
        };
        let reason = self.message.iter().fold(reason, |reason, it| format!("{reason}. {it}"));
        let status = if miss.is_some() { "running" } else { "completed" };
        let alert = Alert::new(Kind::Late, subject, status, reason, ctx.now());
        Alert { id: ctx.id(), mended: miss.is_none(), contacts: self.contacts.clone(), ..alert }
    }
}
