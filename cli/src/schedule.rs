//! Reaching a schedule, on a live engine or on one of the command's own.

use std::path::Path;

use anyhow::Result;
use musher::Timestamp;
use musher_console::api::{GetSchedule, Kind, Schedule};
use musher_flows::dag::{Dag, DagFile};

use crate::flows::{self, ActionOptions};
use crate::hosting::{Host, Listen, Site};
use crate::session::Session;
use crate::{Context, dags};

/// Names a schedule.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Named {
    /// The schedule's name, or a DAG's file
    #[arg(value_name = "NAME|PATH")]
    target: String,
    /// Which of the file's DAGs
    #[arg(long, value_name = "ID")]
    dag: Option<String>,
    #[command(flatten)]
    actions: ActionOptions,
}

/// A schedule on a live engine.
pub(crate) struct Reached {
    pub(crate) session: Session,
    pub(crate) schedule: Schedule,
    /// The command's own engine, if it found none. The work stops when the command ends.
    pub(crate) host: Option<Host>,
}

impl Named {
    /// Gives `None` for a file that has an error.
    pub(crate) fn reach(&self, context: &Context) -> Result<Option<Reached>> {
        let (path, place) = (Path::new(&self.target), &context.place);
        let mut dag = None;
        if DagFile::is_named_like_one(path) {
            let Some(read) = dags::read(path, self.dag.as_deref(), &dags::read_options())? else {
                return Ok(None);
            };
            dag = Some(read);
        }
        let is_new = dag.is_some() && place.url.is_none() && !place.exists()?;
        let mut host = None;
        if is_new || !Session::open(place, Kind::Read)?.is_live() {
            let site = Site::claim(place, &Listen::default())?;
            let own = flows::open(site, place, self.actions.settings(), |_| {})?;
            if let Some(dag) = &dag {
                let reason =
                    "it has only been triggered or backfilled; `musher serve` runs its timetable";
                own.engine
                    .define_schedule(dag.schedule(Timestamp::now()).begin_paused(reason))
                    .wait()?;
            }
            host = Some(own);
        } else {
            self.actions.check_none_typed()?;
        }
        let session = Session::open(place, Kind::Read)?;
        let name = dag.as_ref().map_or(&*self.target, Dag::id).to_owned();
        Ok(Some(Reached { schedule: session.call(GetSchedule { name })?, session, host }))
    }
}

impl Reached {
    pub(crate) fn date(&self, text: &str) -> Result<Timestamp> {
        dags::date(Some(text), &self.schedule.zone.parse()?)
    }

    /// Whether the text names a day, and no time in it.
    pub(crate) fn is_day(&self, text: &str) -> bool {
        self.date(&format!("{text} 12:00")).is_ok()
    }

    pub(crate) fn look_again(&self) -> Result<Schedule> {
        self.session.call(GetSchedule { name: self.schedule.name.clone() })
    }

    pub(crate) fn close(self) -> Result<()> {
        self.host.map_or(Ok(()), Host::close)
    }
}
