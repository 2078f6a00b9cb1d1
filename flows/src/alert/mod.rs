//! Telling people when a run fails or is late, and when that is mended.
//!
//! ```
//! use musher::Engine;
//! use musher_flows::Workspace;
//! use musher_flows::alert::Alerts;
//!
//! # let folder = tempfile::tempdir()?;
//! let alerts = Alerts::new(Workspace::new(&folder)).subscribe(|alert| {
//!     eprintln!("{}", alert.text);
//!     Ok(())
//! });
//! let engine = alerts.register(Engine::builder()).test()?;
//! alerts.start(&engine).wait()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! One long-lived run, the *keeper*, compares what the store holds with what it has told of. So
//! nothing is missed while the engine is down. Each delivery is a run of its own.

mod channel;
mod delivery;
mod keeper;
mod standing;
mod throttle;
mod watcher;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use musher::{Builder, Client, Error, Failure, Filter, Pending, Reuse, RunInfo, RunKey, Timestamp};
use serde::{Deserialize, Serialize};

use self::channel::Channel;
pub(crate) use self::keeper::raise;
use self::keeper::{KEEPER, Ledger, RELEASE, STANDING};
use self::watcher::Watcher;
use crate::{Mailer, Secrets, Workspace, pipeline};

/// The kind of channel that takes only some alerts.
const CONTACTS: &str = "contacts";
const FINISH_PAUSE: Duration = Duration::from_millis(50);

/// Something that people should know. A command or a webhook gets it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert {
    /// A crash can have it delivered twice, with the same key.
    pub key: String,
    /// What has happened.
    pub kind: Kind,
    /// Whether this says that the matter is mended.
    pub mended: bool,
    /// The DAG, application, workflow or file that it is about.
    pub subject: String,
    /// The run's id, or else the subject.
    pub id: String,
    /// Tells that run from others of its id.
    pub run_key: Option<RunKey>,
    /// The run's status, or else a word for where the subject stands.
    pub status: String,
    /// The cause, with passwords masked.
    pub reason: String,
    /// How many such cases it stands for. The other fields are of the latest.
    pub count: u64,
    /// When it was noticed.
    pub at: Timestamp,
    /// The run's page in the console.
    pub url: Option<String>,
    /// The task that failed.
    pub task: Option<String>,
    /// The end of that task's log.
    pub log: Option<String>,
    /// The `alert-contact` of the Oozie SLA that it comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contacts: Option<String>,
    /// All of it in words.
    pub text: String,
}

/// What an [`Alert`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// A run has failed.
    Failed,
    /// A run has passed its timeout.
    TimedOut,
    /// A run cannot go on.
    Stalled,
    /// A run is still open at its deadline.
    Late,
    /// A run has not started by its deadline.
    NotStarted,
    /// A result or a signal has reached no code.
    DroppedOutcome,
    /// A served file cannot be read.
    BrokenFile,
    /// The disk will soon be too full to start runs.
    DiskFilling,
    /// Someone has asked for one.
    Test,
}

impl Alert {
    pub(crate) fn new(
        kind: Kind,
        subject: &str,
        status: &str,
        reason: String,
        at: Timestamp,
    ) -> Self {
        let (key, run_key, url, task, log, contacts, text) = Default::default();
        let (id, subject, status) = (subject.into(), subject.into(), status.into());
        let (mended, count) = (false, 1);
        Self {
            key,
            kind,
            mended,
            subject,
            id,
            run_key,
            status,
            reason,
            count,
            at,
            url,
            task,
            log,
            contacts,
            text,
        }
    }

    fn of_run(kind: Kind, run: &RunInfo, at: Timestamp) -> Self {
        let reason = Secrets::default().mask(run.reason.as_deref().unwrap_or_default());
        let alert = Self::new(kind, pipeline::name_of(run), run.status.name(), reason, at);
        Self { id: run.id.clone(), run_key: Some(run.key), ..alert }
    }

    /// Alerts of one matter are counted together, and mended together.
    fn matter(&self) -> String {
        let kind = match self.kind {
            Kind::TimedOut => Kind::Failed,
            Kind::NotStarted => Kind::Late,
            kind => kind,
        };
        format!("{kind:?} {}", self.subject)
    }
}

/// Where alerts go, and when a run counts as late. Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Alerts {
    workspace: Workspace,
    /// By names such as `url 1`, so that no address is stored, and a wrong one can be corrected.
    channels: BTreeMap<String, Channel>,
    console_url: Option<String>,
    /// By the name of the DAG, or for all.
    deadlines: BTreeMap<Option<String>, Duration>,
}

impl Alerts {
    /// As yet they go nowhere. The ends of logs come from this workspace.
    pub fn new(workspace: Workspace) -> Self {
        let (channels, console_url, deadlines) = Default::default();
        Self { workspace, channels, console_url, deadlines }
    }

    /// Posts each as JSON, which a Slack-style webhook takes as it is.
    pub fn url(self, url: impl Into<String>) -> Self {
        self.with("url", Channel::Url(url.into()))
    }

    /// Mails each to these addresses, which have commas between them.
    pub fn mail(self, mailer: Mailer, to: impl Into<String>) -> Self {
        self.with("mail", Channel::Mail(mailer, to.into()))
    }

    /// Mails those that have [contacts](Alert::contacts) to them.
    pub fn contacts(self, mailer: Mailer) -> Self {
        self.with(CONTACTS, Channel::Contacts(mailer))
    }

    /// Has `sh` run a command for each, with its JSON on standard input.
    pub fn command(self, command: impl Into<String>) -> Self {
        self.with("command", Channel::Command(command.into()))
    }

    /// Calls `code` for each, on one of the engine's threads, until it succeeds.
    pub fn subscribe(
        self,
        code: impl Fn(&Alert) -> Result<(), Failure> + Send + Sync + 'static,
    ) -> Self {
        self.with("code", Channel::Code(Arc::new(code)))
    }

    /// The console that alerts link to.
    pub fn console_url(self, url: impl Into<String>) -> Self {
        Self { console_url: Some(url.into()), ..self }
    }

    /// Has a run count as late this long after it is due, unless its pipeline has its own deadline.
    pub fn deadline(mut self, limit: Duration) -> Self {
        self.deadlines.insert(None, limit);
        self
    }

    /// Gives one pipeline a deadline, which overrides that of its file.
    pub fn deadline_of(mut self, pipeline: impl Into<String>, limit: Duration) -> Self {
        self.deadlines.insert(Some(pipeline.into()), limit);
        self
    }

    /// Whether they go nowhere.
    #[doc(hidden)]
    pub fn is_silent(&self) -> bool {
        self.channels.is_empty()
    }

    /// Adds the workflows that find and deliver alerts. An engine needs them if any earlier one on
    /// its store has [started](Self::start) alerts.
    pub fn register(&self, builder: Builder) -> Builder {
        delivery::register(self, keeper::register(self, builder))
    }

    /// Begins to watch the engine's runs, or goes on where the last engine left off. It fails if an
    /// address is malformed.
    pub fn start(&self, client: &Client) -> Pending<()> {
        let checked = self.channels.values().try_for_each(Channel::check);
        let start = || {
            let launch = client.launch(KEEPER, keeper::ID, Ledger::default());
            launch.reuse(Reuse::IfFinished).signal(RELEASE, ()).start()
        };
        let started = (checked.is_ok() && !self.is_silent()).then(start);
        client.in_steps(async move {
            checked?;
            futures_util::future::OptionFuture::from(started).await.transpose().map(drop)
        })
    }

    /// Blocks until all that has happened so far has been delivered, or for at most `limit`. It
    /// says whether that was enough. The next engine delivers the rest.
    pub fn finish(&self, client: &Client, limit: Duration) -> Result<bool, Error> {
        let (began, keeper) = (Instant::now(), client.handle(KEEPER, keeper::ID));
        let open = || Filter::all().workflow(delivery::DELIVERY.name()).open();
        while !self.is_silent() {
            let (known, holds_any) = keeper.query(STANDING, ()).wait()?;
            if holds_any {
                keeper.signal(RELEASE, ()).wait()?;
            } else if Watcher::default().look(self, client, &known, Timestamp::now())?.is_none()
                && client.count(open()).wait()? == 0
            {
                break;
            }
            if began.elapsed() > limit {
                return Ok(false);
            }
            std::thread::sleep(FINISH_PAUSE);
        }
        Ok(true)
    }

    /// Sends an alert of the kind [`Test`](Kind::Test) once, from this thread. It gives each
    /// channel's name, with how that went.
    pub fn send_test(&self) -> Vec<(String, Result<(), Failure>)> {
        let (now, reason) = (Timestamp::now(), "nothing is wrong".into());
        let mut alert = Alert::new(Kind::Test, "musher", "test", reason, now);
        (alert.key, alert.url) = (format!("test-{}", now.as_micros()), self.console_url.clone());
        alert.text = delivery::words(&alert);
        self.channels.iter().map(|(name, it)| (name.clone(), it.send(&alert))).collect()
    }

    fn with(mut self, kind: &str, channel: Channel) -> Self {
        let earlier = self.channels.keys().filter(|name| name.starts_with(kind)).count();
        self.channels.insert(format!("{kind} {}", earlier + 1), channel);
        self
    }
}

impl std::fmt::Debug for Alerts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Alerts").field("channels", &self.channels.keys()).finish_non_exhaustive()
    }
}
