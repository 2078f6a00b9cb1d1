//! The HTTP client.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use ureq::http::{Method, Request, Response, Uri, header, request};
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
pub(crate) struct Unanswered {
    pub(crate) cause: String,
    /// Whether some of its body was sent, so that it may have taken effect.
    pub(crate) may_have_arrived: bool,
    /// Whether asking again is of no use until somebody has acted.
    pub(crate) is_lasting: bool,
}

/// Gives why a text is not a URL that can be called.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("it is not a URL that begins with http:// or https:// and a host")?;
    url.as_str().parse::<Uri>().map_err(|cause| cause.to_string())?;
    Ok(url)
}

/// A URL without the parts that may hold a password.
pub(crate) fn shown(url: &str) -> String {
    let Ok(url) = parse_url(url) else { return "a malformed URL".into() };
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub(crate) fn send(
    method: &Method,
    url: &str,
    json: Option<&str>,
) -> Result<Response<Body>, Unanswered> {
    send_with(method, url, &BTreeMap::new(), json)
}

/// Follows redirects with the same method and body, which `ureq` would turn into a bare `GET`. The
/// headers go only to the first host.
pub(crate) fn send_with(
    method: &Method,
    url: &str,
    headers: &BTreeMap<String, String>,
    json: Option<&str>,
) -> Result<Response<Body>, Unanswered> {
    let first = parse_url(url).map_err(lasting)?;
    let mut url = first.clone();
    for _ in 0..=REDIRECTS_MAX {
        let request = Request::builder().method(method).uri(url.as_str());
        let headers = headers.iter().filter(|_| url.host() == first.host());
        let answer =
            send_once(headers.fold(request, |it, (name, value)| it.header(name, value)), json)?;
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

fn send_once(request: request::Builder, json: Option<&str>) -> Result<Response<Body>, Unanswered> {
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
