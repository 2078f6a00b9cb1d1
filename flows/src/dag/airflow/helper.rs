//! The helper: a Python process that has imported Airflow, and forks for each request.
//!
//! There is one for each interpreter and folder of DAGs. It starts when it is first asked, is
//! replaced if it has died, and ends when its control socket closes, as it does with this process.
//! Each request has a socket of its own, which is passed to the helper over the control socket.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead, BufReader, IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::package;
use crate::dag::model::About;
use crate::launch::{Program, quote};
use crate::secrets::ENGINE_SECRETS;

/// The version of the Execution API that Musher serves, and the Airflow that speaks it.
const API_VERSION: &str = "2026-06-30";
const REQUIREMENT: &str = "apache-airflow==3.3.*";

/// Runs the first line of its input. With `-c`, Python would import from the current folder.
const BOOTSTRAP: &str = "import sys; sys.path[:] = filter(None, sys.path); import json; \
                         exec(json.loads(sys.stdin.buffer.readline()))";
const START_LIMIT: Duration = Duration::from_secs(180);
/// How long a failure to start stands, so that a folder's files do not each try again.
const REFUSAL_LIFE: Duration = Duration::from_secs(5);
/// Each takes over 100 MiB, so past this many, the one that was asked longest ago is ended.
const HELPERS_MAX: usize = 4;
const SENDS_MAX: usize = 3;
const ANSWER_BYTES_MAX: u64 = 256 << 20;
const LAST_WORDS_BYTES_MAX: usize = 64 << 10;

/// The one that was asked last is last.
static PROCESSES: Mutex<Vec<Arc<Process>>> = Mutex::new(Vec::new());
static DEFAULT_PYTHON: Mutex<Option<PathBuf>> = Mutex::new(None);

/// The way to the helper for one DAG file.
#[derive(Clone)]
pub(in crate::dag) struct Helper {
    process: Arc<Process>,
    /// Unknown while the file is being parsed.
    is_legacy: Option<bool>,
}

/// Why a request got no answer.
#[derive(Clone, Debug)]
pub(in crate::dag) enum Fault {
    /// The helper cannot start.
    NoAirflow {
        cause: String,
        remedy: String,
    },
    /// The job raised this exception.
    Raised(String),
    /// The fork ended, with this exit status or the negated number of a signal, if that is known.
    Died {
        status: Option<i32>,
        /// What it wrote to `fork.last_words()`.
        last_words: String,
    },
    TimedOut(Duration),
    Broken(String),
}

struct Process {
    python: PathBuf,
    root: PathBuf,
    state: Mutex<State>,
}

enum State {
    Stopped,
    Running(Arc<UnixStream>),
    Refused(Instant, Fault),
}

/// A line from a fork, or from the helper about it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply<A> {
    Began,
    Answer(A),
    Raised(String),
    Ended(i32),
}

impl Helper {
    /// The helper of the Python that read a DAG or, if that is gone, of the default one.
    pub(in crate::dag) fn of(dag: &About) -> Result<Self, Fault> {
        let not_python = || Fault::Broken(format!("`{}` is not from a Python file", dag.id));
        let runtime = dag.airflow.as_ref().ok_or_else(not_python)?;
        let root = dag.root.clone().unwrap_or_else(|| dag.folder());
        let python = Program::new(&runtime.python).locate().unwrap_or_else(|| find_python(None));
        Ok(Self { is_legacy: Some(runtime.is_legacy), ..Self::new(&python, &root) })
    }

    /// Both paths are absolute.
    pub(super) fn new(python: &Path, root: &Path) -> Self {
        let mut all = PROCESSES.lock();
        let known = all.extract_if(.., |it| it.python == python && it.root == root).next();
        let process = known.unwrap_or_else(|| {
            let state = Mutex::new(State::Stopped);
            Arc::new(Process { python: python.into(), root: root.into(), state })
        });
        if all.len() >= HELPERS_MAX {
            all.remove(0);
        }
        all.push(process.clone());
        Self { process, is_legacy: None }
    }

    /// Starts the process, unless it is running.
    pub(super) fn start(&self) -> Result<(), Fault> {
        self.process.control().map(drop)
    }

    /// Has a fork answer a request, with the job that `server.JOBS` has for its kind. The limit
    /// does not count the time that a helper takes to start.
    pub(in crate::dag) fn ask<A: DeserializeOwned>(
        &self,
        kind: &str,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<A, Fault> {
        self.ask_with(kind, request, &[], limit)
    }

    /// Like [`ask`](Self::ask), and the fork has these in `fork.descriptors`.
    pub(in crate::dag) fn ask_with<A: DeserializeOwned>(
        &self,
        kind: &str,
        request: &impl Serialize,
        descriptors: &[BorrowedFd<'_>],
        limit: Duration,
    ) -> Result<A, Fault> {
        #[derive(Serialize)]
        struct Envelope<'a, R> {
            kind: &'a str,
            is_legacy: Option<bool>,
            request: R,
        }
        let envelope = line(&Envelope { kind, is_legacy: self.is_legacy, request })?;
        for _ in 0..SENDS_MAX {
            let control = self.process.control()?;
            let (ours, theirs) = UnixStream::pair()?;
            let sent = send(&control, &[&[theirs.as_fd()], descriptors].concat());
            drop(theirs);
            if sent.is_ok()
                && let Some(answer) = converse(&ours, &envelope, limit)?
            {
                return Ok(answer);
            }
            self.process.forget(&control);
        }
        Err(Fault::Broken("it keeps ending before it takes a request".into()))
    }
}

/// Names the Python that has Airflow, for the whole process. It reads `.py` files, and runs the
/// tasks of those whose own Python is gone. Until this is called, it is the one that
/// `MUSHER_PYTHON` names, or else the one beside this program, or else `python3`.
pub fn set_default_python(python: impl Into<PathBuf>) {
    *DEFAULT_PYTHON.lock() = Some(python.into());
}

/// The interpreter that was named, or else the default one. Links stay in its path, since the one
/// in a virtual environment is what selects that environment.
pub(in crate::dag) fn find_python(named: Option<&Path>) -> PathBuf {
    let variable = std::env::var_os("MUSHER_PYTHON").filter(|it| !it.is_empty()).map(PathBuf::from);
    let beside = |name| Program::new(std::env::current_exe().ok()?.with_file_name(name)).locate();
    let chosen = named.map(Path::to_owned).or_else(|| DEFAULT_PYTHON.lock().clone()).or(variable);
    let chosen = chosen.or_else(|| ["python3", "python"].into_iter().find_map(beside));
    let python = chosen.unwrap_or_else(|| "python3".into());
    Program::new(&python).locate().unwrap_or(python)
}

impl Process {
    fn control(&self) -> Result<Arc<UnixStream>, Fault> {
        let mut state = self.state.lock();
        match &*state {
            State::Running(control) => return Ok(control.clone()),
            State::Refused(at, fault) if at.elapsed() < REFUSAL_LIFE => return Err(fault.clone()),
            _ => {}
        }
        let started = self.start().map(Arc::new);
        *state = match &started {
            Ok(control) => State::Running(control.clone()),
            Err(fault) => State::Refused(Instant::now(), fault.clone()),
        };
        started
    }

    /// Another thread may have replaced it already.
    fn forget(&self, dead: &Arc<UnixStream>) {
        let mut state = self.state.lock();
        if matches!(&*state, State::Running(control) if Arc::ptr_eq(control, dead)) {
            *state = State::Stopped;
        }
    }

    fn start(&self) -> Result<UnixStream, Fault> {
        let (control, theirs) = UnixStream::pair()?;
        let mut child = self.command().stdin(OwnedFd::from(theirs)).spawn().map_err(|cause| {
            let remedy =
                format!("run `pip install '{REQUIREMENT}'`, and name that Python with --python");
            let cause = format!("cannot run the Python {}: {cause}", self.python.display());
            Fault::NoAirflow { cause, remedy }
        })?;
        let refusal = match introduce(&control) {
            Ok(None) => {
                std::thread::Builder::new().name("helper".into()).spawn(move || child.wait())?;
                return Ok(control);
            }
            Ok(Some(refusal)) => refusal,
            Err(_) => "did not start Airflow; it may not be Python 3.10 or later".into(),
        };
        _ = child.kill();
        child.wait()?;
        let python = quote(&self.python.to_string_lossy());
        let remedy = format!(
            "run `{python} -m pip install '{REQUIREMENT}'`, or name another Python with --python"
        );
        Err(Fault::NoAirflow { cause: format!("{python} {refusal}"), remedy })
    }

    fn command(&self) -> Command {
        let bundle = json!([{
            "name": "dags-folder",
            "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
            "kwargs": {},
        }]);
        let mut command = Command::new(&self.python);
        // The last two only tell it apart in a list of processes.
        command.args(["-c", BOOTSTRAP, "musher_airflow"]).arg(&self.root);
        ENGINE_SECRETS.iter().for_each(|name| _ = command.env_remove(name));
        command
            .env("AIRFLOW__CORE__DAGS_FOLDER", &self.root)
            .env("AIRFLOW__CORE__LOAD_EXAMPLES", "False")
            .env("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", bundle.to_string())
            // The user's settings may name a database that their own Airflow still uses.
            .env("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "sqlite:////dev/null/airflow.db")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C is for Musher, which may have more to ask as it stops.
            .process_group(0);
        command
    }
}

/// Sends a new helper its code, and gives its reason for refusing to serve, if it has one.
fn introduce(mut control: &UnixStream) -> io::Result<Option<String>> {
    let sources: BTreeMap<_, _> = package::SOURCES.iter().copied().collect();
    control.set_write_timeout(Some(START_LIMIT))?;
    control.set_read_timeout(Some(START_LIMIT))?;
    control.write_all(&line(&package::MAIN)?)?;
    control.write_all(&line(&json!({ "sources": sources, "api_version": API_VERSION }))?)?;
    let mut answer = String::new();
    BufReader::new(control).read_line(&mut answer)?;
    Ok(serde_json::from_str(&answer)?)
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

fn send(control: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let message = SendAncillaryMessage::ScmRights(descriptors);
    let mut space = vec![MaybeUninit::uninit(); message.size()];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(message);
    let send = || sendmsg(control, &[IoSlice::new(b"?")], &mut attached, SendFlags::empty());
    Ok(rustix::io::retry_on_intr(send).map(drop)?)
}

/// Gives `None` if no fork took the request, so that it is safe to send again.
fn converse<A: DeserializeOwned>(
    mut socket: &UnixStream,
    request: &[u8],
    limit: Duration,
) -> Result<Option<A>, Fault> {
    let (began, mut has_begun, mut last_words) = (Instant::now(), false, String::new());
    socket.set_write_timeout(Some(limit))?;
    let mut lines = BufReader::new(socket).take(ANSWER_BYTES_MAX).split(b'\n');
    loop {
        // Some systems refuse this once the other end has closed, which the read then finds.
        _ = socket.set_read_timeout(Some(limit.saturating_sub(began.elapsed()).max(limit / 100)));
        let line = match lines.next() {
            Some(Ok(line)) => line,
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(Fault::TimedOut(limit));
            }
            _ if has_begun => return Err(Fault::Died { status: None, last_words }),
            _ => return Ok(None),
        };
        match serde_json::from_slice(&line) {
            Ok(Reply::Began) => {
                has_begun = true;
                // If the fork has died, the next line says how.
                _ = socket.write_all(request);
            }
            Ok(Reply::Answer(answer)) => return Ok(Some(answer)),
            Ok(Reply::Raised(message)) => return Err(Fault::Raised(message)),
            Ok(Reply::Ended(code)) => return Err(Fault::Died { status: Some(code), last_words }),
            Err(error) if error.is_data() && line.starts_with(b"{") => {
                return Err(Fault::Broken(format!("its answer cannot be read: {error}")));
            }
            Err(_) if last_words.len() + line.len() < LAST_WORDS_BYTES_MAX => {
                last_words.extend([&String::from_utf8_lossy(&line), "\n"]);
            }
            Err(_) => {}
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoAirflow { cause, remedy } => write!(f, "{cause}; {remedy}"),
            Self::Raised(message) => f.write_str(message),
            Self::Died { status: Some(code @ 0..), .. } => write!(f, "Python exited with {code}"),
            Self::Died { status: Some(signal), .. } => {
                write!(f, "Python was killed by signal {}", signal.unsigned_abs())
            }
            Self::Died { status: None, .. } => f.write_str("Python was killed"),
            Self::TimedOut(limit) => write!(f, "Python gave no answer in {} s", limit.as_secs()),
            Self::Broken(cause) => write!(f, "cannot use Airflow's helper process: {cause}"),
        }
    }
}

impl std::error::Error for Fault {}
