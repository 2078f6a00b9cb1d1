//! The engine that has a definition's run: the command's own, or one that was running already.

use anyhow::Result;
use musher::{Error, History};
use musher_console::Problem;
use musher_console::api::{Endpoint, ExportHistory, GetRun, HandOver, Run, SendQuery};
use musher_flows::{GRAPH, Graph, Handover};

use crate::hosting::Host;
use crate::place::Place;
use crate::session::{Found, Remote};

pub(crate) enum Engine {
    Own(Host),
    Live(Remote),
}

/// Marks the error of a live engine that has stopped answering.
#[derive(Debug)]
pub(crate) struct Gone;

/// The engine that has the store to itself. On a database, a command joins the others instead.
pub(crate) fn find_live(place: &Place) -> Result<Option<Remote>> {
    if place.url.is_none() && (place.database().is_some() || !place.exists()?) {
        return Ok(None);
    }
    Ok(match Found::at(place)? {
        Found::Engine(remote) => Some(remote),
        Found::Store(_) => None,
    })
}

impl Engine {
    pub(crate) fn is_own(&self) -> bool {
        matches!(self, Self::Own(_))
    }

    pub(crate) fn start(&self, id: &str, job: Handover) -> Result<()> {
        match self {
            Self::Own(host) => drop(job.start(&host.engine, id).wait()?),
            Self::Live(remote) => {
                let job = serde_json::to_string(&job)?.parse()?;
                let announced_token = remote.token().unwrap_or_default().into();
                remote.call(&HandOver { id: id.into(), job, announced_token })?;
            }
        }
        Ok(())
    }

    pub(crate) fn info(&self, id: &str) -> Result<Run> {
        Ok(match self {
            Self::Own(host) => host.engine.by_id(id).info().wait()?.into(),
            Self::Live(remote) => ask(remote, &GetRun { id: id.into(), ..GetRun::default() })?.run,
        })
    }

    /// Like [`info`](Self::info), for a run that may not exist.
    pub(crate) fn find(&self, id: &str) -> Result<Option<Run>> {
        match self.info(id) {
            Err(error) if is_missing(&error) => Ok(None),
            found => found.map(Some),
        }
    }

    pub(crate) fn graph(&self, id: &str) -> Result<Graph> {
        Ok(match self {
            Self::Own(host) => host.engine.by_id(id).query(GRAPH, ()).wait()?,
            Self::Live(remote) => {
                let (id, name) = (id.into(), GRAPH.name().into());
                let answer = ask(remote, &SendQuery { id, name, ..SendQuery::default() })?;
                serde_json::from_str(answer.value.as_str())?
            }
        })
    }

    pub(crate) fn history(&self, id: &str) -> Result<History> {
        Ok(match self {
            Self::Own(host) => host.engine.by_id(id).history().wait()?,
            Self::Live(remote) => {
                let exported = ask(remote, &ExportHistory { id: id.into(), key: None })?;
                History::from_json(exported.as_str())?
            }
        })
    }

    /// Stops the command's own engine.
    pub(crate) fn close(self) -> Result<()> {
        match self {
            Self::Own(host) => host.close(),
            Self::Live(_) => Ok(()),
        }
    }
}

/// Whether an error says that there is no such run.
pub(crate) fn is_missing(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::NotFound(_)))
        || error.downcast_ref::<Problem>().is_some_and(|it| it.code == "not_found")
}

fn ask<E: Endpoint>(remote: &Remote, request: &E) -> Result<E::Answer> {
    remote.call(request).map_err(|error| match error.downcast_ref::<Problem>() {
        Some(refusal) if !matches!(&*refusal.code, "stopped" | "overloaded") => error,
        _ => error.context(Gone),
    })
}

impl std::fmt::Display for Gone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the engine does not answer")
    }
}
