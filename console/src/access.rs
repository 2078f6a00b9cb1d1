//! Who gets in.
//!
//! The console sets no cookie and no CORS header, so a page on another site can neither borrow a
//! token nor read an answer. What is left is the browser's place on loopback, and any cookie of
//! the host's: hence the checks of `Host`, `Origin` and `Sec-Fetch-Site`.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::{Problem, token};

/// What a caller may do.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Look, and change nothing.
    Reader,
    /// Also start and steer runs, and export histories and backups.
    Operator,
}

/// How callers come by a [`Role`].
///
/// ```
/// # use musher_console::{Access, Console, Role};
/// # fn guard(console: Console, token: &str) -> Result<Console, musher::Error> {
/// Ok(console.access(Access::new().token(Role::Operator, token)?))
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Access {
    tokens: Vec<(Role, String)>,
    /// The one of the tokens that a link may show.
    generated: Option<String>,
    without_token: WithoutToken,
}

/// Who gets in with no token.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum WithoutToken {
    #[default]
    Nobody,
    Loopback,
    ChosenByHost,
}

impl Access {
    /// Nobody gets in, until a [token](Self::token) is added.
    pub fn new() -> Self {
        Self::default()
    }

    /// An operator's token is generated, and [`link`](Self::link) signs a browser in with it.
    ///
    /// It is kept as `console.token` in this folder, usually the store's, for its owner alone. So
    /// it lasts through restarts, until that file is deleted.
    pub fn generated(folder: impl AsRef<Path>) -> io::Result<Self> {
        token::kept_in(folder.as_ref()).map(Self::with_generated)
    }

    pub(crate) fn with_generated(token: String) -> Self {
        let tokens = vec![(Role::Operator, token.clone())];
        Self { tokens, generated: Some(token), ..Self::new() }
    }

    /// Every user of this machine is an operator, as is whoever comes through a proxy on it that
    /// adds no forwarding header. It suits only a machine that is yours alone.
    ///
    /// Use [`serve`](crate::serve), or `into_make_service_with_connect_info::<SocketAddr>()`, so
    /// that the console can tell where callers are.
    pub fn loopback() -> Self {
        Self { without_token: WithoutToken::Loopback, ..Self::new() }
    }

    /// The host's own middleware decides, by putting a [`Role`] in the request's extensions.
    pub fn host() -> Self {
        Self { without_token: WithoutToken::ChosenByHost, ..Self::new() }
    }

    /// Gives a role to callers who send this bearer token, from any address. Once there is a
    /// token, being on loopback is no longer enough.
    pub fn token(mut self, role: Role, token: &str) -> Result<Self, musher::Error> {
        let token = token.trim();
        if !token::is_valid(token) {
            return Err(musher::Error::Invalid(format!(
                "a token needs at least {} ASCII characters and no spaces; \
                 `openssl rand -hex 24` makes one",
                token::LENGTH_MIN
            )));
        }
        if self.tokens.iter().any(|(other, known)| known == token && *other != role) {
            let problem = "one token is given for both roles; give each role its own";
            return Err(musher::Error::Invalid(problem.into()));
        }
        self.tokens.push((role, token.into()));
        Ok(self)
    }

    /// A link to the console at `url`. It signs in if there is a [generated](Self::generated)
    /// token, and shows no other.
    pub fn link(&self, url: &str) -> String {
        match &self.generated {
            // Browsers send a fragment to no server, so it reaches no proxy's log.
            Some(token) => format!("{}/ui/#token={token}", url.trim_end_matches('/')),
            None => url.into(),
        }
    }

    /// Refuses to listen beyond loopback while there is no token.
    pub fn check_address(&self, address: SocketAddr) -> io::Result<()> {
        let is_guarded =
            !self.tokens.is_empty() || self.without_token == WithoutToken::ChosenByHost;
        if !is_guarded && !address.ip().is_loopback() {
            let problem = format!(
                "other machines could reach {address}, and the console was given no token; \
                 set one, or listen on 127.0.0.1"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        Ok(())
    }

    pub(crate) fn admits_nobody(&self) -> bool {
        self.tokens.is_empty() && self.without_token == WithoutToken::Nobody
    }

    /// The caller's role. `announced` is the token of commands that have read the store's folder.
    pub(crate) fn role(&self, request: &Parts, announced: Option<&str>) -> Result<Role, Problem> {
        check_same_origin(request)?;
        if self.without_token == WithoutToken::ChosenByHost
            && let Some(role) = request.extensions.get::<Role>()
        {
            return Ok(*role);
        }
        let sent = token_of(request);
        if let Some(role) = sent.as_ref().and_then(|sent| self.role_of(sent, announced)) {
            return Ok(role);
        }
        if self.admits_nobody() {
            return Err(Problem::forbidden(
                "this console is closed until its service says who gets in; give \
                 `Console::access` one of `Access::generated(folder)`, \
                 `Access::new().token(role, token)` and `Access::host()`",
            ));
        }
        if sent.is_some() {
            let detail = "the token is not one of this console's; check it and the address";
            return Err(unauthorized(detail));
        }
        if !self.tokens.is_empty() {
            return Err(unauthorized(
                "this takes a token; send `Authorization: Bearer TOKEN`. A generated one is in \
                 `console.token`, in the store's folder",
            ));
        }
        if self.without_token == WithoutToken::Loopback {
            return check_loopback(request).map(|()| Role::Operator);
        }
        Err(Problem::forbidden("the service has given you no role; sign in to it first"))
    }

    fn role_of(&self, token: &str, announced: Option<&str>) -> Option<Role> {
        let given = self.tokens.iter().map(|(role, known)| (*role, known.as_str()));
        let mut known = given.chain(announced.map(|known| (Role::Operator, known)));
        known.find(|(_, it)| it.as_bytes().ct_eq(token.as_bytes()).into()).map(|(role, _)| role)
    }
}

impl std::fmt::Debug for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Access").finish_non_exhaustive()
    }
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
}

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Oozie's clients can send it only as a password. A browser would remember that and send it unasked,
/// so it counts nowhere else.
fn token_of(request: &Parts) -> Option<String> {
    let (scheme, token) = header(request, "authorization")?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") && request.uri.path().starts_with("/oozie/") {
        let pair = String::from_utf8(BASE64_STANDARD.decode(token.trim()).ok()?).ok()?;
        return Some(pair.split_once(':')?.1.into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}

fn host(request: &Parts) -> Option<Authority> {
    request.uri.authority().cloned().or_else(|| header(request, "host")?.parse().ok())
}

/// Browsers say where a request comes from; other callers send neither header.
fn check_same_origin(request: &Parts) -> Result<(), Problem> {
    let is_own = match (header(request, "sec-fetch-site"), header(request, "origin")) {
        (Some(site), _) => matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let origin = origin.parse::<Uri>().ok().and_then(|uri| uri.authority().cloned());
            origin.is_some() && origin == host(request)
        }
        (None, None) => true,
    };
    if is_own { Ok(()) } else { Err(Problem::forbidden("pages of other sites may not call this")) }
}

fn check_loopback(request: &Parts) -> Result<(), Problem> {
    let Some(ConnectInfo(peer)) = request.extensions.get::<ConnectInfo<SocketAddr>>() else {
        return Err(Problem::forbidden(
            "the console cannot see callers' addresses; serve the router with \
             `into_make_service_with_connect_info::<SocketAddr>()`, or give it a token",
        ));
    };
    let is_proxied = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"]
        .into_iter()
        .any(|name| request.headers.contains_key(name));
    // A name that was rebound to loopback still shows in `Host`.
    let names_loopback = host(request).is_some_and(|host| is_loopback_name(host.host()));
    if peer.ip().to_canonical().is_loopback() && names_loopback && !is_proxied {
        return Ok(());
    }
    Err(Problem::forbidden(
        "without a token, the console answers only direct requests from its own machine to \
         `localhost` or a loopback address; give it a token to allow others",
    ))
}

fn is_loopback_name(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
