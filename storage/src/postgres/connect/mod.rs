//! Reaching a server as libpq would.
//!
//! tokio-postgres speaks the protocol, but reads no variables or files, and has one time limit and
//! one password for all of its hosts. So it is given one address at a time.

mod address;
mod certificate;
mod conninfo;
mod parameters;
mod passfile;
mod session;
mod tls;
mod verifier;

use std::collections::HashSet;
use std::net::IpAddr;

use parking_lot::Mutex;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, NoTls};

pub(super) use self::address::Address;
use self::address::{Host, Role};
pub(super) use self::session::{Listener, Session};
use self::tls::Mode;
use super::wording::{UNREACHABLE, explain, remedy, tls_error};

/// How many times two sessions take turns in the test for a pooler.
const POOLER_ROUNDS: usize = 2;

/// Opens sessions, on whichever of an address's hosts will do.
pub(super) struct Connector {
    /// The host and IP address that last worked. They go first, so a silent one delays only once.
    last: Mutex<(usize, Option<IpAddr>)>,
    /// The hosts that are known to give each client a session of its own.
    unshared: Mutex<HashSet<usize>>,
    application_name: String,
}

/// Why there is no session.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) problem: String,
    pub(super) remedy: &'static str,
}

/// One address of one host.
struct Target<'a> {
    address: &'a Address,
    index: usize,
    host: &'a Host,
    ip: Option<IpAddr>,
}

impl Connector {
    pub(super) fn new(address: &Address, application_name: &str, random: u64) -> Self {
        let first =
            if address.starts_at_random { random as usize % address.hosts.len() } else { 0 };
        Self {
            last: Mutex::new((first, None)),
            unshared: Mutex::default(),
            application_name: application_name.into(),
        }
    }

    /// The session is as the server gave it: nothing has been set in it.
    pub(super) async fn connect(
        &self,
        address: &Address,
        listener: Option<&Listener>,
    ) -> Result<Session, Refusal> {
        let (first, count) = (self.last.lock().0, address.hosts.len());
        let mut refusals = Vec::new();
        for role in address.wanted {
            refusals.clear();
            for index in (first..count).chain(0..first) {
                match self.try_host(address, index, *role, listener).await {
                    Ok(session) => return Ok(session),
                    Err(refusal) => refusals.push((&address.hosts[index], refusal)),
                }
            }
        }
        Err(Refusal::of_all(refusals))
    }

    async fn try_host(
        &self,
        address: &Address,
        index: usize,
        role: Role,
        listener: Option<&Listener>,
    ) -> Result<Session, Refusal> {
        let host = &address.hosts[index];
        let mut ips = address.in_time(resolve(host)).await?;
        let last_ip = self.last.lock().1;
        ips.sort_by_key(|ip| *ip != last_ip);
        let mut refusal = Refusal::new("its name has no address", UNREACHABLE);
        for ip in ips {
            match self.try_target(&Target { address, index, host, ip }, role, listener).await {
                Ok(session) => {
                    *self.last.lock() = (index, ip);
                    return Ok(session);
                }
                Err(next) if refusal.remedy == UNREACHABLE => refusal = next,
                // An answer from one address says more than silence from the next.
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    async fn try_target(
        &self,
        target: &Target<'_>,
        role: Role,
        listener: Option<&Listener>,
    ) -> Result<Session, Refusal> {
        let address = target.address;
        let session = address.in_time(self.log_in(target, listener)).await?;
        address.in_time(check_role(&session, role)).await?;
        if !self.unshared.lock().contains(&target.index) {
            let other = address.in_time(self.log_in(target, None)).await?;
            address.in_time(check_unshared([&session, &other])).await?;
            self.unshared.lock().insert(target.index);
        }
        Ok(session)
    }

    async fn log_in(
        &self,
        target: &Target<'_>,
        listener: Option<&Listener>,
    ) -> Result<Session, Refusal> {
        let Target { address, host, ip, .. } = *target;
        let mut config = address.config.clone();
        config.application_name(&self.application_name).host(&host.name).port(host.port);
        if let Some(ip) = ip {
            config.hostaddr(ip);
        }
        let password = address.password(host);
        if let Ok(Some(password)) = &password {
            config.password(password);
        }
        let mode = if host.is_socket() { Mode::Disable } else { address.tls.mode };
        let session = negotiate(address, config, mode, listener).await;
        // A password file that cannot be used matters only if a password is needed.
        session.map_err(|refusal| match password {
            Err(why) => Refusal { problem: format!("{} ({why})", refusal.problem), ..refusal },
            Ok(_) => refusal,
        })
    }
}

/// Logs in with or without TLS, and then the other way if the mode allows it.
async fn negotiate(
    address: &Address,
    mut config: Config,
    mode: Mode,
    listener: Option<&Listener>,
) -> Result<Session, Refusal> {
    let (first, second) = match mode {
        Mode::Disable => (SslMode::Disable, None),
        Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
        Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
    };
    let mut attempt = async |mode| {
        config.ssl_mode(mode);
        if mode == SslMode::Disable {
            return Ok(Session::open(&config, NoTls, listener).await);
        }
        let tls = address.tls.connector().map_err(|it| Refusal::new(it, "mend the file"))?;
        Ok::<_, Refusal>(Session::open(&config, tls, listener).await)
    };
    let error = match attempt(first).await? {
        Ok(session) => return Ok(session),
        Err(error) => error,
    };
    // A server that failed the check of its certificate must not get the password in plain text.
    let is_tls_unusable = tls_error(&error).is_some() && !address.tls.checks_server();
    let Some(second) = second.filter(|_| is_tls_unusable || is_barred(&error)) else {
        return Err(error.into());
    };
    if is_tls_unusable {
        tracing::warn!(error = explain(&error), "TLS failed, so `sslmode=prefer` goes without it");
    }
    attempt(second).await?.map_err(|next| if is_barred(&next) { error } else { next }.into())
}

/// Whether the server's rules turn away this kind of connection, whatever its password.
fn is_barred(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// The addresses to try, where `None` is a socket.
async fn resolve(host: &Host) -> Result<Vec<Option<IpAddr>>, Refusal> {
    if host.ip.is_some() || host.is_socket() {
        return Ok(vec![host.ip]);
    }
    match tokio::net::lookup_host((host.name.as_str(), host.port)).await {
        Ok(found) => Ok(found.map(|socket| Some(socket.ip())).collect()),
        Err(cause) => Err(Refusal::new(cause.to_string(), "check the host's name")),
    }
}

async fn check_role(session: &Session, role: Role) -> Result<(), Refusal> {
    let (condition, problem) = match role {
        Role::Any => return Ok(()),
        Role::ReadWrite => ("current_setting('transaction_read_only') = 'off'", "it is read-only"),
        Role::ReadOnly => ("current_setting('transaction_read_only') = 'on'", "it allows writes"),
        Role::Primary => ("NOT pg_is_in_recovery()", "it is a standby"),
        Role::Standby => ("pg_is_in_recovery()", "it is not a standby"),
    };
    if session.value(&format!("SELECT {condition}")).await? == "t" {
        Ok(())
    } else {
        Err(Refusal::new(problem, "check the hosts and `target_session_attrs`"))
    }
}

/// A pooler in transaction mode does not announce itself. But if it lends the server's session that
/// was freed last, two clients get the same one, and if it lends another, one client gets several.
async fn check_unshared(sessions: [&Session; 2]) -> Result<(), Refusal> {
    let mut is_shared = sessions[0].backend == sessions[1].backend;
    for turn in [0, 0, 1, 1].repeat(POOLER_ROUNDS) {
        is_shared |= sessions[turn].current_backend().await? != sessions[turn].backend;
    }
    if is_shared {
        return Err(Refusal::new(
            "it is a pooler in transaction mode, which shares the server's sessions among clients",
            "connect to the server directly, or set the pooler's `pool_mode` to `session`",
        ));
    }
    Ok(())
}

impl Address {
    /// Gives one step of connecting its `connect_timeout`.
    pub(super) async fn in_time<T>(
        &self,
        step: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let limit = self.connect_limit;
        let silence = |_| Refusal::new(format!("there was no answer in {limit:?}"), UNREACHABLE);
        tokio::time::timeout(limit, step).await.map_err(silence)?
    }
}

impl Refusal {
    pub(super) fn new(problem: impl Into<String>, remedy: &'static str) -> Self {
        Self { problem: problem.into(), remedy }
    }

    /// Says what each host did, with the remedy for one that answered, if any did.
    fn of_all(refusals: Vec<(&Host, Self)>) -> Self {
        let mut remedies = refusals.iter().map(|(_, refusal)| refusal.remedy);
        let remedy = remedies.find(|remedy| *remedy != UNREACHABLE).unwrap_or(UNREACHABLE);
        let describe = |(host, refusal): &(&Host, Self)| match refusals.len() {
            1 => refusal.problem.clone(),
            _ => format!("at {host}, {}", refusal.problem),
        };
        Self::new(refusals.iter().map(describe).collect::<Vec<_>>().join("; "), remedy)
    }
}

impl From<tokio_postgres::Error> for Refusal {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::new(explain(&error), remedy(&error))
    }
}
