//! Python DAG files. Most of these tests need a Python that has Airflow 3.

mod dates;
mod reader;
mod runner;

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::support::{Desk, Ran, assert_mentions};

/// A desk whose commands use the tests' Airflow, with a home of its own.
pub(crate) struct Site {
    pub(crate) desk: Desk,
    variables: Vec<(String, String)>,
}

/// `musher serve`, which is killed with -9 when it is dropped. It writes its notes to `serve.log`.
pub(crate) struct Server(pub(crate) Child);

impl Site {
    pub(crate) fn new() -> Self {
        let python = std::env::var("MUSHER_TEST_AIRFLOW3_PYTHON")
            .expect("MUSHER_TEST_AIRFLOW3_PYTHON must name a Python that has Airflow 3");
        let desk = Desk::new();
        let home = desk.path("home").display().to_string();
        Self { desk, variables: Vec::new() }
            .env("MUSHER_PYTHON", &python)
            .env("AIRFLOW_HOME", &home)
    }

    /// Sets a variable for all of its commands.
    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Writes a file, and makes its folders.
    pub(crate) fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.desk.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    /// A file's text, or nothing if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.desk.path(name)).unwrap_or_default()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.desk.command(line);
        command.env_remove("MUSHER_AIRFLOW").envs(self.variables.iter().cloned());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Ran {
        Ran::of(self.command(line))
    }

    /// Returns once the folder's schedules are there. `arguments` begin with the folder.
    pub(crate) fn serve(&self, arguments: &str) -> Server {
        let log = std::fs::File::create(self.desk.path("serve.log")).unwrap();
        let mut command = self.command(&format!("serve {arguments} --listen 0"));
        let mut server = Server(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let announcement = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        let announcement = announcement.unwrap_or_else(|| panic!("{}", self.read("serve.log")));
        assert_mentions(&announcement.unwrap(), &["127.0.0.1"]);
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
