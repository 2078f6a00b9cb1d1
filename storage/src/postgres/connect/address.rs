//! What a connection string and the environment ask for. No error here shows a password.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;

use super::parameters::{Environment, Parameters, describe};
use super::passfile;
use super::tls::Tls;
use crate::Error;
use crate::postgres::wording::explain;

const LEASE_SECONDS: std::ops::RangeInclusive<f64> = 1.0..=3600.0;
const CONNECTIONS: std::ops::RangeInclusive<usize> = 1..=64;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const DEFAULT_PORT: u16 = 5432;

/// The parameters that tokio-postgres reads, by libpq's name and by its own.
const PASSED_ON: [(&str, &str); 7] = [
    ("channel_binding", "channel_binding"),
    ("sslnegotiation", "sslnegotiation"),
    ("keepalives", "keepalives"),
    ("keepalives_idle", "keepalives_idle"),
    ("keepalives_interval", "keepalives_interval"),
    ("keepalives_count", "keepalives_retries"),
    ("tcp_user_timeout", "tcp_user_timeout"),
];

pub(crate) struct Address {
    /// What is the same for every host.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    /// The kinds of server to look for among the hosts, the best first.
    pub(super) wanted: &'static [Role],
    pub(super) starts_at_random: bool,
    /// How long each address of each host has to answer.
    pub(super) connect_limit: Duration,
    pub(super) tls: Tls,
    passfile: Option<PathBuf>,
    pub(crate) schema: String,
    pub(crate) lease: Duration,
    pub(crate) connections: usize,
}

#[derive(Debug, PartialEq)]
pub(super) struct Host {
    /// A name, an IP address, or the folder of a socket.
    pub(super) name: String,
    /// Where it is, if its name is not to be looked up.
    pub(super) ip: Option<IpAddr>,
    pub(super) port: u16,
}

/// A value of `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text, &|name| std::env::var(name).ok()).map_err(|problem| Error::Database {
            place: "the database's address".into(),
            problem: format!(
                "{problem}; an address is postgres://user:password@host:5432/database, or \
                 `host=… dbname=… user=…`"
            ),
        })
    }

    fn read(text: &str, environment: Environment<'_>) -> Result<Self, String> {
        let parameters = Parameters::gather(text, environment)?;
        check_shown_values(&parameters)?;
        check_supported(&parameters)?;
        let (hosts, lease) = (hosts(&parameters)?, lease(&parameters)?);
        let balancing = [("disable", false), ("random", true)];
        Ok(Self {
            config: config(&parameters, lease)?,
            wanted: wanted(&parameters, hosts.len())?,
            hosts,
            starts_at_random: parameters.choice("load_balance_hosts", &balancing)? == Some(true),
            connect_limit: connect_limit(&parameters)?,
            tls: Tls::new(&parameters)?,
            passfile: parameters.file("passfile", ".pgpass"),
            schema: schema(&parameters)?,
            lease,
            connections: connections(&parameters)?,
        })
    }

    /// Names the store in errors.
    pub(crate) fn place(&self) -> String {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        let database = self.config.get_dbname().unwrap_or_default();
        format!("postgres://{}/{database}?schema={}", hosts.join(","), self.schema)
    }

    /// The password that was given, or else the one that the password file now has for the host.
    pub(super) fn password(&self, host: &Host) -> Result<Option<Vec<u8>>, String> {
        let given = self.config.get_password();
        let (None, Some(file)) = (given, &self.passfile) else { return Ok(given.map(Into::into)) };
        let is_default_socket = host.is_socket() && host.name == default_host();
        let name = if is_default_socket { "localhost" } else { &host.name };
        let database = self.config.get_dbname().unwrap_or_default();
        let user = self.config.get_user().unwrap_or_default();
        passfile::look_up(file, [name, &host.port.to_string(), database, user])
    }
}

impl Host {
    pub(super) fn is_socket(&self) -> bool {
        cfg!(unix) && self.ip.is_none() && self.name.starts_with('/')
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

/// Errors and the server's log show these. One swallows the password if, say, its own value was an
/// empty shell variable, or if the pairs are joined by semicolons.
fn check_shown_values(parameters: &Parameters) -> Result<(), String> {
    let files = ["passfile", "sslrootcert", "sslcert", "sslkey"];
    for name in ["host", "user", "dbname", "options"].into_iter().chain(files) {
        let value = parameters.get(name).unwrap_or_default().to_ascii_lowercase();
        let is_bad_host = name == "host" && !value.contains('/') && value.contains(['=', '@', ';']);
        if is_bad_host || value.contains("password=") || value.contains("://") {
            return Err(format!("the value of {} holds other parameters", describe(name)));
        }
    }
    Ok(())
}

fn check_supported(parameters: &Parameters) -> Result<(), String> {
    parameters.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
    match ["require_auth", "requirepeer"].into_iter().find(|it| parameters.get(it).is_some()) {
        Some(name) => Err(format!("{} is not supported, so leave it out", describe(name))),
        None => Ok(()),
    }
}

fn hosts(parameters: &Parameters) -> Result<Vec<Host>, String> {
    let list = |name| parameters.get(name).map_or(Vec::new(), |it| it.split(',').collect());
    let (names, ips, ports): (Vec<&str>, _, _) = (list("host"), list("hostaddr"), list("port"));
    let count = names.len().max(ips.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&ips.len()) {
        return Err("`host` and `hostaddr` list different numbers of hosts".into());
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(format!("{} takes one port, or one for each host", describe("port")));
    }
    let host = |index| {
        let port = ports.get(index).or(ports.first());
        let [name, ip, port] = [names.get(index), ips.get(index), port]
            .map(|item| item.map(|text| text.trim()).filter(|text| !text.is_empty()));
        let bad = |name, what| format!("{} takes {what}", describe(name));
        Ok(Host {
            name: name.or(ip).unwrap_or_else(|| default_host()).into(),
            ip: ip.map(str::parse).transpose().map_err(|_| bad("hostaddr", "an IP address"))?,
            port: port.map_or(Ok(DEFAULT_PORT), str::parse).map_err(|_| bad("port", "a number"))?,
        })
    };
    (0..count).map(host).collect()
}

/// libpq's is fixed when it is built: Linux distributions choose the first, and others the second.
fn default_host() -> &'static str {
    let mut folders = ["/var/run/postgresql", "/tmp"].into_iter();
    folders.find(|folder| cfg!(unix) && Path::new(folder).is_dir()).unwrap_or("localhost")
}

fn config(parameters: &Parameters, lease: Duration) -> Result<Config, String> {
    // With these, a cut in the network is noticed within about a lease.
    let (seconds, milliseconds) = (lease.as_secs(), lease.as_millis());
    let mut pairs =
        format!("keepalives_idle={seconds} keepalives_interval=1 tcp_user_timeout={milliseconds}");
    for (name, drivers_name) in PASSED_ON {
        if let Some(value) = parameters.get(name) {
            let escaped = value.replace('\\', r"\\").replace('\'', r"\'");
            pairs += &format!(" {drivers_name}='{escaped}'");
        }
    }
    let mut config: Config = pairs.parse().map_err(|error| explain(&error))?;
    let user = match parameters.get("user") {
        Some(user) => user.to_owned(),
        None => whoami::username().map_err(|cause| format!("it names no `user`: {cause}"))?,
    };
    config.dbname(parameters.get("dbname").unwrap_or(&user)).user(&user);
    if let Some(password) = parameters.get("password") {
        config.password(password);
    }
    if let Some(options) = parameters.get("options") {
        config.options(options);
    }
    Ok(config)
}

fn wanted(parameters: &Parameters, hosts: usize) -> Result<&'static [Role], String> {
    let choices: [(_, &[Role]); 6] = [
        ("any", &[Role::Any]),
        ("read-write", &[Role::ReadWrite]),
        ("read-only", &[Role::ReadOnly]),
        ("primary", &[Role::Primary]),
        ("standby", &[Role::Standby]),
        ("prefer-standby", &[Role::Standby, Role::Any]),
    ];
    // On a standby, an engine could not write, and would read what is out of date.
    let default: &[Role] = if hosts > 1 { &[Role::ReadWrite] } else { &[Role::Any] };
    Ok(parameters.choice("target_session_attrs", &choices)?.unwrap_or(default))
}

/// Where libpq would wait for ever, an engine must get to try again.
fn connect_limit(parameters: &Parameters) -> Result<Duration, String> {
    match parameters.get("connect_timeout").unwrap_or("0").trim().parse::<i32>() {
        Ok(..=0) => Ok(CONNECT_LIMIT),
        Ok(seconds) => Ok(Duration::from_secs(seconds.unsigned_abs().into())),
        Err(_) => Err(format!("{} takes a whole number of seconds", describe("connect_timeout"))),
    }
}

fn schema(parameters: &Parameters) -> Result<String, &'static str> {
    let name = parameters.written("schema").unwrap_or("musher");
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if !(1..64).contains(&name.len()) || !name.chars().all(is_plain) {
        return Err("`schema` takes 1 to 63 of a-z, 0-9 and _");
    }
    Ok(name.into())
}

fn lease(parameters: &Parameters) -> Result<Duration, &'static str> {
    let seconds = parameters.written("lease").unwrap_or("10").parse().ok();
    let seconds = seconds.filter(|it| LEASE_SECONDS.contains(it));
    seconds.map(Duration::from_secs_f64).ok_or("`lease` takes a number of seconds from 1 to 3600")
}

fn connections(parameters: &Parameters) -> Result<usize, &'static str> {
    let count = parameters.written("connections").unwrap_or("4").parse().ok();
    count.filter(|it| CONNECTIONS.contains(it)).ok_or("`connections` takes a number from 1 to 64")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Address, String> {
        Address::read(text, &|name| (name == "HOME").then(|| "/nonexistent".into()))
    }

    #[test]
    fn both_forms_take_our_parameters_and_libpqs() {
        for text in [
            "postgresql://app:p%40ss@db:6000/shop?schema=jobs&connect_timeout=3&lease=2.5&\
             keepalives_count=7&keepalives_idle=9",
            "host=db port = 6000 dbname='shop' user=app password=p@ss schema=jobs \
             connect_timeout=3 lease=2.5 keepalives_count=7 keepalives_idle=9",
        ] {
            let address = read(text).unwrap();
            assert_eq!(address.place(), "postgres://db:6000/shop?schema=jobs");
            assert_eq!(address.config.get_password(), Some(&b"p@ss"[..]));
            assert_eq!(address.connect_limit, Duration::from_secs(3));
            assert_eq!(address.lease, Duration::from_millis(2500));
            assert_eq!(address.config.get_keepalives_retries(), Some(7));
            assert_eq!(address.config.get_keepalives_idle(), Duration::from_secs(9));
            assert_eq!(address.config.get_tcp_user_timeout(), Some(&address.lease));
        }
    }

    #[test]
    fn what_is_left_out_has_libpqs_default() {
        let (address, me) = (read("postgres://").unwrap(), whoami::username().unwrap());
        assert_eq!(address.hosts, [Host { name: default_host().into(), ip: None, port: 5432 }]);
        assert_eq!(address.hosts[0].is_socket(), cfg!(unix));
        assert_eq!([address.config.get_user(), address.config.get_dbname()], [Some(&*me); 2]);
        let several = read("postgres://app@a,[::1]:6000").unwrap();
        assert_eq!(several.place(), "postgres://a:5432,[::1]:6000/app?schema=musher");
    }

    #[test]
    #[cfg(unix)]
    fn the_default_socket_is_localhost_in_the_password_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "localhost:5432:app:app:secret").unwrap();
        let address = read(&format!("user=app passfile={}", file.path().display())).unwrap();
        assert_eq!(address.password(&address.hosts[0]), Ok(Some(b"secret".into())));
    }

    #[test]
    fn a_bad_address_is_explained_without_its_password() {
        for (text, cause) in [
            ("", "empty"),
            ("postgres://app:secret@db:port/shop", "`port`"),
            ("postgres://app:secret/shop", "`port`"),
            ("postgres://app:se@cret@db/shop", "%40"),
            ("postgres://app:se/cret@db/shop", "%2F"),
            ("postgres://app:se?cret@db/shop", "%3F"),
            ("postgres://app:12/se?cret=x@db/shop", "%3F"),
            ("postgres://app:secret%ff@db/shop", "%25"),
            ("postgres://app:secret@db/shop?schema=a;b", "`schema`"),
            ("postgres://app:secret@db/shop?lease=NaN", "`lease`"),
            ("postgres://app:secret@db/shop?shema=a", "`shema`"),
            ("postgres://db/shop?shema=a&password=secret", "`shema`"),
            ("postgres://db/shop?password=se&cret", "%26"),
            ("postgres://db/shop?password=se&cret=a", "follows the password"),
            ("postgres://db/shop&password=secret", "`dbname`"),
            ("host=db password=se cret", "single quotes"),
            ("host=db password=se cret=a", "follows the password"),
            ("host=db password='secret", "not closed"),
            ("host=db user= password=secret", "`user`"),
            ("host=db;pwd=secret", "`host`"),
            ("dbname=postgres://app:secret@db/shop", "`dbname`"),
            ("app:secret@db/shop?schema=a", "no `=`"),
            ("host=a,b,c port=1,2 password=secret", "one for each host"),
            ("sslmode= password=secret", "verify-full"),
            ("keepalives= password=secret", "keepalives"),
            ("sslmode=require sslrootcert=system", "verify-full"),
            ("gssencmode=require", "PGGSSENCMODE"),
            ("require_auth=scram-sha-256", "not supported"),
            ("sslrootcert=root.crt sslcrl=root.crl", "revocation"),
        ] {
            let message = read(text).err().unwrap();
            assert!(message.contains(cause) && !message.contains("cret"), "{text}: {message}");
        }
    }
}
