//! What `supervisor.pl` is told.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use musher::Failure;

use super::{Kept, NOT_FOUND, Program};
use crate::Secrets;
use crate::secrets::{DISTINCTIVE_BYTES, MASK, Vault};

pub(super) const SCRIPT: &str = include_str!("supervisor.pl");
/// Tried before `PATH`, which may lead to a wrapper that needs an environment.
const USUAL_PERL: &str = "/usr/bin/perl";

/// How long after TERM the processes of a stopped program are killed.
pub(super) const SHORT_GRACE: Duration = Duration::from_secs(5);
/// The same, while one of them that handles TERM is still running. It is Airflow's default.
pub(super) const LONG_GRACE: Duration = Duration::from_secs(60);

/// The interpreter that runs it.
pub(super) fn perl() -> Result<PathBuf, Failure> {
    [USUAL_PERL, "perl"].into_iter().find_map(|it| Program::new(it).locate()).ok_or_else(|| {
        let message = "`perl` is missing, and Musher needs it to supervise a program; install it";
        Failure::new(message).with_code(NOT_FOUND)
    })
}

/// It goes through a pipe, so that no secret in it is on the disk.
pub(super) struct Request<'a> {
    /// The folder of the launch's files.
    pub(super) launch: &'a Path,
    pub(super) executable: &'a Path,
    pub(super) program: &'a Program,
    pub(super) environment: BTreeMap<OsString, OsString>,
    /// Files to delete when the program ends.
    pub(super) erased: &'a [PathBuf],
    /// Masked in the log.
    pub(super) secrets: &'a Secrets,
    /// Concealed in the output that is kept.
    pub(super) vault: &'a Vault,
}

impl Request<'_> {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut fields = Fields::default();
        fields.add("folder", self.launch.as_os_str().as_bytes());
        fields.add("word", self.executable.as_os_str().as_bytes());
        self.program.args.iter().for_each(|word| fields.add("word", word));
        for (name, value) in &self.environment {
            fields.add("variable", [name.as_bytes(), b"=", value.as_bytes()].concat());
        }
        self.program.input.iter().for_each(|input| fields.add("input", input));

        let (keeps, bytes_max) = match self.program.kept {
            Kept::Nothing => ("nothing", 0),
            Kept::Stdout { bytes_max } => ("stdout", bytes_max),
            Kept::LastLine { bytes_max } => ("last_line", bytes_max),
        };
        fields.add("keeps", keeps);
        fields.add("kept_bytes_max", bytes_max.to_string());

        fields.add("mask", MASK);
        for secret in self.secrets.iter() {
            let is_distinctive = secret.len() >= DISTINCTIVE_BYTES;
            fields.add(if is_distinctive { "masked" } else { "masked_alone" }, secret);
        }
        for (text, stand_in) in self.vault.stand_ins() {
            fields.add("stand_in", text);
            fields.add("stand_in", stand_in);
        }
        self.erased.iter().for_each(|path| fields.add("erased", path.as_os_str().as_bytes()));

        fields.add("short_grace", SHORT_GRACE.as_secs().to_string());
        fields.add("long_grace", LONG_GRACE.as_secs().to_string());
        #[cfg(target_os = "linux")]
        fields.add("prctl", libc::SYS_prctl.to_string());
        fields.add("end", "");
        fields.0
    }
}

#[derive(Default)]
struct Fields(Vec<u8>);

impl Fields {
    fn add(&mut self, name: &str, value: impl AsRef<[u8]>) {
        for part in [name.as_bytes(), value.as_ref()] {
            self.0.extend((part.len() as u32).to_be_bytes());
            self.0.extend(part);
        }
    }
}
