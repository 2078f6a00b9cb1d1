//! The HTTP client, and notifications.

use std::fmt::Display;
use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use musher::Failure;
use ureq::http::{Method, Request, Response, Uri, header};
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Body, SendBody};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);
const REDIRECTS_MAX: usize = 10;

/// It trusts what the system trusts, uses no proxy, and gives every status as an answer.
static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    #[allow(deprecated, reason = "the other provider takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider().into();
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder().tls_config(tls.root_certs(roots.into()).build());
    let config = config.timeout_global(Some(TIMEOUT)).proxy(None).max_redirects(0);
    config.http_status_as_error(false).max_idle_connections(0).build().into()
});

/// Why a request got no answer.
pub(super) struct Unanswered {
    pub(super) cause: String,
    /// Whether some of its body was sent, so that it may have taken effect.
    pub(super) may_have_arrived: bool,
    /// Whether asking again is of no use until somebody has acted.
    pub(super) is_lasting: bool,
}

/// Gives why a text is not a URL that can be called.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("it is not a URL that begins with http:// or https:// and a host")?;
    url.as_str().parse::<Uri>().map_err(|cause| cause.to_string())?;
    Ok(url)
}

/// A URL without the parts that may hold a password.
pub(super) fn shown(url: &str) -> String {
    let Ok(url) = parse_url(url) else { return "a malformed URL".into() };
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Follows redirects with the same method and body, which `ureq` would turn into a bare `GET`.
pub(super) fn send(
    method: &Method,
    url: &str,
    json: Option<&str>,
) -> Result<Response<Body>, Unanswered> {
    let mut url = parse_url(url).map_err(lasting)?;
    for _ in 0..=REDIRECTS_MAX {
        let answer = send_once(method, &url, json)?;
        // This one says that the request was carried out.
        let is_final = answer.status() == 303 && method != Method::GET;
        match answer.headers().get(header::LOCATION) {
            Some(next) if answer.status().is_redirection() && !is_final => {
                url = redirected(&url, next.to_str().unwrap_or_default())?;
            }
            _ => return Ok(answer),
        }
    }
    Err(lasting(format_args!("it redirects over {REDIRECTS_MAX} times")))
}

fn send_once(method: &Method, url: &Url, json: Option<&str>) -> Result<Response<Body>, Unanswered> {
    let request = Request::builder().method(method).uri(url.as_str());
    let mut body = Cursor::new(json.unwrap_or_default());
    let sent = match json {
        None => AGENT.run(request.body(()).map_err(lasting)?),
        Some(json) => {
            let request = request.header(header::CONTENT_TYPE, "application/json");
            let request = request.header(header::CONTENT_LENGTH, json.len());
            AGENT.run(request.body(SendBody::from_reader(&mut body)).map_err(lasting)?)
        }
    };
    sent.map_err(|cause| match tls_error(&cause) {
        Some(rustls::Error::InvalidCertificate(_)) => lasting(format_args!(
            "{cause}; add its authority to the system's trust store, or name that in SSL_CERT_FILE"
        )),
        _ => Unanswered {
            cause: cause.to_string(),
            may_have_arrived: body.position() > 0,
            is_lasting: false,
        },
    })
}

fn tls_error(error: &ureq::Error) -> Option<&rustls::Error> {
    match error {
        ureq::Error::Rustls(cause) => Some(cause),
        ureq::Error::Io(cause) => cause.get_ref()?.downcast_ref(),
        _ => None,
    }
}

fn redirected(from: &Url, location: &str) -> Result<Url, Unanswered> {
    let mut next = from.join(location).map_err(|it| lasting(format_args!("its redirect: {it}")))?;
    if next.scheme() != "https" && next.scheme() != from.scheme() {
        let next = shown(next.as_str());
        return Err(lasting(format_args!("it redirects to {next}, which is not encrypted")));
    }
    if next.host() == from.host() && next.username().is_empty() {
        _ = next.set_username(from.username());
        _ = next.set_password(from.password());
    }
    Ok(next)
}

fn lasting(cause: impl Display) -> Unanswered {
    Unanswered { cause: cause.to_string(), may_have_arrived: false, is_lasting: true }
}

pub(super) fn notify(url: &str) -> Result<(), Failure> {
    let describe = |cause| format!("the notification to {} failed: {cause}", shown(url));
    let cause = match send(&Method::GET, url, None) {
        Ok(answer) if answer.status().is_success() => return Ok(()),
        Ok(answer) => format!("it answered {}", answer.status()),
        Err(Unanswered { cause, is_lasting: true, .. }) => {
            return Err(Failure::permanent(describe(cause)));
        }
        Err(unanswered) => unanswered.cause,
    };
    Err(Failure::new(describe(cause)))
}
