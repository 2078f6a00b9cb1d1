//! Running the binary in a folder of its own.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Desk(TempDir);

pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// A file's text, or nothing if it is not there.
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// `line` is split as a shell would.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_musher"));
        for variable in ["STORE", "URL", "TOKEN", "READ_TOKEN", "ALERT_URL"] {
            command.env_remove(format!("MUSHER_{variable}"));
        }
        command.current_dir(&self.0).args(shlex::split(line).unwrap());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::of(self.command(line))
    }
}

impl Ran {
    pub(crate) fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Its standard output, once it is known to have succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// A value for each line.
    #[track_caller]
    pub(crate) fn json(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn assert_refused(self, cause: &str) {
        assert_eq!((self.code, &*self.stdout), (Some(2), ""), "{}", self.stderr);
        assert_mentions(&self.stderr, &[cause]);
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from {text}");
    }
}

/// `musher serve`, which is killed with -9 when it is dropped.
pub(crate) struct Server(Child);

impl Server {
    pub(crate) fn start(desk: &Desk, folder: &str) -> Self {
        Self::with(desk, &format!("'{folder}'"))
    }

    pub(crate) fn with(desk: &Desk, options: &str) -> Self {
        let mut command = desk.command(&format!("serve {options} --listen 0"));
        command.env("HELLO_LOG", desk.path("hello.log")).stdout(Stdio::piped());
        let mut server = Self(command.stderr(Stdio::null()).spawn().unwrap());
        let announcement = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        assert_mentions(&announcement.unwrap().unwrap(), &["127.0.0.1"]);
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[track_caller]
pub(crate) fn eventually(mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !has_happened() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}
