//! What Oozie keeps in its server's configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Mount;
use super::outcome::RETRIED_CODES;
use crate::FileLimits;
use crate::launch::Program;

const RETRIES_MAX: u32 = 3;

/// The client programs that [`Settings::programs`] can place.
pub const CLIENTS: &[&str] =
    &["beeline", "git", "hadoop", "hive", "java", "mapred", "pig", "spark-submit", "sqoop", "ssh"];

/// How this machine runs actions.
///
/// A job keeps the mounts, remotes and retry rules that it began with, to its end. It also keeps
/// the programs, the mail settings and `output_bytes`, for an engine that sets none of its own. A
/// rerun lays the engine's settings over all of these.
///
/// ```
/// let mut settings = musher_flows::oozie::Settings::default();
/// settings.mounts.push("hdfs://namenode:8020=data".parse()?);
/// settings.programs.insert("hive".into(), "/opt/hive/bin/hive".into());
/// # Ok::<(), musher::Error>(())
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Local folders that stand in for a cluster's.
    pub mounts: Vec<Mount>,
    /// The paths of [clients](CLIENTS). The others are looked for on `PATH`.
    pub programs: BTreeMap<String, PathBuf>,
    /// Action types that go to a remote runner, each with that runner's URL.
    pub remotes: BTreeMap<String, String>,
    /// How often a remote runner is asked about a job, and a coordinator's inputs are looked for. By default, every 5 seconds.
    pub poll_interval: Duration,
    /// The console that remote runners call back. Without one, they are only polled.
    pub console_url: Option<String>,
    /// The mail server. By default, `smtp://localhost:25`. A job does not keep its credentials.
    pub smtp_url: Option<String>,
    /// The sender of mail. By default, `oozie@localhost`.
    pub mail_from: Option<String>,
    /// The error codes that `retry-max` applies to, where `ALL` is any. By default, Oozie's.
    pub retry_codes: Vec<String>,
    /// The cap on `retry-max`. By default, 3.
    pub retries_max: Option<u32>,
    /// The most that `capture-output` takes. By default, 2,048 bytes.
    pub output_bytes: Option<usize>,
    /// How large a definition may be.
    pub limits: FileLimits,
}

/// What a job keeps of the settings, and hands to each of its activities.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    mounts: Vec<Mount>,
    programs: BTreeMap<String, PathBuf>,
    smtp_url: Option<String>,
    mail_from: Option<String>,
    output_bytes: Option<usize>,
}

/// All that a job, with its sub-workflows, keeps of the settings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Rules {
    pub(super) setup: Setup,
    pub(super) remotes: BTreeMap<String, String>,
    pub(super) added_types: BTreeSet<String>,
    pub(super) retry_codes: Vec<String>,
    pub(super) retries_max: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mounts: Vec::new(),
            programs: BTreeMap::new(),
            remotes: BTreeMap::new(),
            poll_interval: Duration::from_secs(5),
            console_url: None,
            smtp_url: None,
            mail_from: None,
            retry_codes: RETRIED_CODES.map(Into::into).into(),
            retries_max: None,
            output_bytes: None,
            limits: FileLimits::default(),
        }
    }
}

impl Settings {
    pub(super) fn program(&self, name: &str) -> Program {
        Program::new(self.programs.get(name).cloned().unwrap_or_else(|| name.into()))
    }

    pub(super) fn rules(&self, added_types: BTreeSet<String>) -> Rules {
        // The next engine may start in another folder.
        let anchored = |(name, path): (&String, &PathBuf)| {
            let absolute = std::path::absolute(path).ok().filter(|_| path.iter().count() > 1);
            (name.clone(), absolute.unwrap_or_else(|| path.clone()))
        };
        let setup = Setup {
            mounts: self.mounts.clone(),
            programs: self.programs.iter().map(anchored).collect(),
            smtp_url: self.smtp_url.as_deref().map(without_credentials),
            mail_from: self.mail_from.clone(),
            output_bytes: self.output_bytes,
        };
        Rules {
            setup,
            remotes: self.remotes.clone(),
            added_types,
            retry_codes: self.retry_codes.clone(),
            retries_max: self.retries_max.unwrap_or(RETRIES_MAX),
        }
    }

    /// The engine's own win, so that a client can move, or a password change, while jobs are open.
    pub(super) fn for_job(&self, kept: &Setup) -> Self {
        let (own, kept) = (self.clone(), kept.clone());
        Self {
            mounts: kept.mounts,
            programs: kept.programs.into_iter().chain(own.programs).collect(),
            smtp_url: own.smtp_url.or(kept.smtp_url),
            mail_from: own.mail_from.or(kept.mail_from),
            output_bytes: own.output_bytes.or(kept.output_bytes),
            ..own
        }
    }

    pub(super) fn for_rerun(&self, earlier: &Rules) -> Self {
        let mut all = self.for_job(&earlier.setup);
        // Of mounts at one place, the last counts.
        all.mounts.retain(|mount| !self.mounts.contains(mount));
        all.mounts.extend(self.mounts.clone());
        all.remotes = earlier.remotes.clone().into_iter().chain(all.remotes).collect();
        let codes = earlier.retry_codes.iter().filter(|code| !self.retry_codes.contains(code));
        all.retry_codes.extend(codes.cloned());
        all.retries_max.get_or_insert(earlier.retries_max);
        all
    }

    /// What was given for this one job wins where it says what a path or an action type means.
    pub(super) fn for_handover(&self, given: &Rules) -> Self {
        let mut all = self.for_rerun(given);
        all.mounts.retain(|mount| !given.setup.mounts.contains(mount));
        all.mounts.extend(given.setup.mounts.clone());
        all.remotes.extend(given.remotes.clone());
        all
    }
}

fn without_credentials(url: &str) -> String {
    let Some((before, host)) = url.rsplit_once('@') else { return url.into() };
    format!("{}://{host}", before.split_once("://").map_or("smtp", |(scheme, _)| scheme))
}

impl std::fmt::Debug for Settings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { mounts, programs, .. } = self;
        f.debug_struct("Settings")
            .field("mounts", mounts)
            .field("programs", programs)
            .finish_non_exhaustive()
    }
}
