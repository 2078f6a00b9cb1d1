//! Gathering libpq's parameters: from the connection string, then its service, then the environment.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::conninfo::{self, Pairs};

/// Every parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, Option<&str>); 44] = [
    ("schema", None),
    ("lease", None),
    ("connections", None),
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("service", Some("PGSERVICE")),
    ("options", Some("PGOPTIONS")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("tcp_user_timeout", None),
    ("sslmode", Some("PGSSLMODE")),
    ("requiressl", Some("PGREQUIRESSL")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslsni", Some("PGSSLSNI")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    // These are read only to refuse a protection that cannot be given.
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("gssencmode", Some("PGGSSENCMODE")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    // These change nothing.
    ("application_name", None),
    ("fallback_application_name", None),
    ("client_encoding", None),
    ("sslcompression", None),
    ("sslpassword", None),
    ("krbsrvname", None),
    ("gsslib", None),
    ("gssdelegation", None),
];

/// Where Debian's libpq looks for the machine's services.
const SYSTEM_FOLDER: &str = "/etc/postgresql-common";

/// Gives a variable's value.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Not `Debug`, since it holds the password.
pub(super) struct Parameters {
    values: HashMap<String, String>,
    home: Option<PathBuf>,
}

impl Parameters {
    pub(super) fn gather(text: &str, environment: Environment<'_>) -> Result<Self, String> {
        let variable = |name: &str| environment(name).filter(|value| !value.is_empty());
        let mut parameters = Self {
            values: conninfo::parse(text, is_known)?.into_iter().collect(),
            home: variable("HOME").map(PathBuf::from).or_else(env::home_dir),
        };
        let service = parameters.values.get("service").cloned().or_else(|| variable("PGSERVICE"));
        if let Some(service) = service.filter(|name| !name.is_empty()) {
            let own = variable("PGSERVICEFILE").map(PathBuf::from);
            let own = own.or_else(|| parameters.in_home(".pg_service.conf"));
            let system = variable("PGSYSCONFDIR").unwrap_or_else(|| SYSTEM_FOLDER.into());
            let files = own.into_iter().chain([Path::new(&system).join("pg_service.conf")]);
            parameters.fill(find_service(&service, files)?);
        }
        for (name, source) in PARAMETERS {
            parameters.fill(source.and_then(variable).map(|value| (name.into(), value)));
        }
        Ok(parameters)
    }

    /// An empty value asks for the default, whatever the environment says.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.written(name).filter(|value| !value.is_empty())
    }

    pub(super) fn written(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// What the parameter's value means, if it has one.
    pub(super) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(value) = self.written(name) else { return Ok(None) };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)) {
            Some((_, meaning)) => Ok(Some(*meaning)),
            None => {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                Err(format!("{} takes one of {}", describe(name), words.join(", ")))
            }
        }
    }

    /// The file that the parameter names, or else the usual one in the home folder.
    pub(super) fn file(&self, name: &str, usual: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| self.in_home(usual))
    }

    pub(super) fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(path))
    }

    fn fill(&mut self, pairs: impl IntoIterator<Item = (String, String)>) {
        for (name, value) in pairs {
            self.values.entry(name).or_insert(value);
        }
    }
}

/// Names a parameter in errors, with its variable, since its value may have come from there.
pub(super) fn describe(name: &str) -> String {
    match PARAMETERS.iter().find(|(known, _)| *known == name) {
        Some((_, Some(variable))) => format!("`{name}` (or {variable})"),
        _ => format!("`{name}`"),
    }
}

fn is_known(name: &str) -> bool {
    PARAMETERS.iter().any(|(known, _)| *known == name)
}

fn find_service(service: &str, files: impl Iterator<Item = PathBuf>) -> Result<Pairs, String> {
    for file in files {
        let found = match fs::read_to_string(&file) {
            Ok(text) => read_section(&text, service),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            Err(cause) => Err(cause.to_string()),
        };
        if let Some(pairs) = found.map_err(|cause| format!("in {}, {cause}", file.display()))? {
            return Ok(pairs);
        }
    }
    Err(format!("no service file defines the {}", describe("service")))
}

fn read_section(text: &str, service: &str) -> Result<Option<Pairs>, String> {
    let heading = format!("[{service}]");
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut pairs = Pairs::new();
    for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
        match line.split_once('=') {
            _ if line.is_empty() || line.starts_with('#') => {}
            Some((name, value)) if is_known(name) => pairs.push((name.into(), value.into())),
            _ => return Err(format!("line {number} is not a parameter, `=` and a value")),
        }
    }
    Ok(Some(pairs))
}
