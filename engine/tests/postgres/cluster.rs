//! A server of a test's own, which it may reconfigure and crash.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/postgres");

pub(crate) struct Cluster {
    /// Logs in as the superuser `musher`.
    pub(crate) url: String,
    pub(crate) port: String,
    pub(crate) folder: PathBuf,
    /// The program itself, since Debian's wrapper adds defaults of its own.
    pub(crate) psql: String,
}

impl Cluster {
    pub(crate) fn start() -> Self {
        let exports = output(Command::new(SCRIPT).arg("start"));
        let value = |name: &str| {
            let prefix = format!("export MUSHER_TEST_{name}=");
            exports.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().to_owned()
        };
        let url = value("POSTGRES");
        let port = url.rsplit(':').next().unwrap().replace("/postgres", "");
        Self { url, port, folder: value("POSTGRES_DIR").into(), psql: value("PSQL") }
    }

    pub(crate) fn sql(&self, sql: &str) -> String {
        self.sql_at(&self.url, sql)
    }

    pub(crate) fn sql_at(&self, address: &str, sql: &str) -> String {
        output(Command::new(&self.psql).args(["-XAtq", address, "-c", sql]))
    }

    /// Changes a setting, and waits for the reload.
    pub(crate) fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.reload();
    }

    /// Replaces `pg_hba.conf`, but for the rule that lets the superuser in.
    pub(crate) fn admit(&self, rules: &str) {
        let rules = format!("host all musher 127.0.0.1/32 trust\n{rules}\n");
        fs::write(self.folder.join("data/pg_hba.conf"), rules).unwrap();
        self.reload();
    }

    fn reload(&self) {
        let before = self.sql("SELECT pg_conf_load_time() FROM pg_reload_conf()");
        eventually(|| self.sql("SELECT pg_conf_load_time()") != before);
    }

    /// Runs `restart`, which is a crash, or `pool`.
    pub(crate) fn control(&self, command: &str) {
        output(Command::new(SCRIPT).arg(command).arg(&self.folder));
    }

    pub(crate) fn path(&self, file: &str) -> String {
        self.folder.join(file).to_str().unwrap().into()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        _ = Command::new(SCRIPT).arg("stop").arg(&self.folder).status();
    }
}
