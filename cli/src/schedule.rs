//! Reaching a schedule, on a live engine or on one of the command's own.

use std::path::Path;

use anyhow::{Result, ensure};
use musher::{Client, Timestamp};
use musher_console::api::{GetSchedule, Kind, Schedule};
use musher_flows::dag::{DagFile, wait_for_triggered};
use musher_flows::oozie::{Oozie, Properties};

use crate::flows::{self, ActionOptions};
use crate::hosting::{Host, Listen, Site, until_stopped};
use crate::session::Session;
use crate::{Context, coordinators, dags};

/// Names a schedule.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Named {
    /// The schedule's name, or the file of a DAG or a coordinator
    #[arg(value_name = "NAME|PATH")]
    target: String,
    /// Which of the file's DAGs, or of a bundle's coordinators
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
    pub(crate) fn reach(
        &self,
        context: &Context,
        properties: &Properties,
    ) -> Result<Option<Reached>> {
        let (path, place) = (Path::new(&self.target), &context.place);
        let oozie = Oozie::new(place.workspace(), self.actions.settings());
        let mut read = None;
        if DagFile::is_named_like_one(path) {
            let options = dags::read_options_by_hand(context);
            let Some(dag) = dags::read(path, self.dag.as_deref(), &options)? else {
                return Ok(None);
            };
            read = Some(dag.schedule(Timestamp::now()));
        } else if path.extension().is_some()
            && let Some(file) = oozie.read_coordinators(path, properties)
        {
            dags::print_problems(&file.report);
            if !file.report.is_valid() {
                return Ok(None);
            }
            read = Some(coordinators::choose(file, self.dag.as_deref())?.schedule());
        } else {
            ensure!(
                properties.is_empty(),
                "--config and -D are for a coordinator's file; name that"
            );
        }
        let is_new = read.is_some() && place.url.is_none() && !place.exists()?;
        let mut host = None;
        if is_new || !Session::open(place, Kind::Read)?.is_live() {
            let site = Site::claim(place, &Listen::default())?;
            let own =
                flows::open(site, place, self.actions.settings(), Default::default(), |_| {})?;
            if let Some(schedule) = &read {
                let reason =
                    "it has only been triggered or backfilled; `musher serve` runs its timetable";
                own.engine.define_schedule(schedule.clone().begin_paused(reason)).wait()?;
            }
            host = Some(own);
        } else {
            self.actions.check_none_typed()?;
        }
        let session = Session::open(place, Kind::Read)?;
        let name = read.as_ref().map_or(&*self.target, |it| it.name()).to_owned();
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

/// Waits for the runs that a run's tasks have triggered, which would stop with the command's engine.
pub(crate) fn finish_triggered(context: &Context, client: &Client, id: &str) -> Result<()> {
    for id in until_stopped(wait_for_triggered(client, id))?.transpose()?.unwrap_or_default() {
        let status = client.by_id(&id).info().wait()?.status;
        context.output.note(format_args!("The triggered run {id} is {status}"));
    }
    Ok(())
}
