//! Calling a console over HTTP.

use std::io::{BufReader, Read};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use musher_console::Problem;
use musher_console::api::{BACKUP_PATH, Endpoint, GetAbout, Kind};
use ureq::http::{Request, header, request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body};

use super::address::Address;
use crate::place::Place;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const ANSWER_PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Remote {
    agent: Agent,
    address: Address,
    token: Option<String>,
}

impl Remote {
    /// The console of `--url`. Its token is the link's, the option's, or else the one that it has
    /// announced here, which no other address is sent.
    pub(super) fn named(url: &str, place: &Place) -> Result<Self> {
        let mut remote = Self::new(url, None)?;
        let is_same = |url: &str| Address::parse(url).is_ok_and(|it| it.is_same(&remote.address));
        let announced = || place.announcements().find(|it| is_same(&it.url)).map(|it| it.token);
        let linked = url.trim().split_once("#token=").map(|(_, token)| token.to_owned());
        remote.token = linked.or_else(|| place.token.clone()).or_else(announced);
        Ok(remote)
    }

    pub(super) fn new(url: &str, token: Option<String>) -> Result<Self> {
        let address = Address::parse(url)?;
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let provider = rustls::crypto::ring::default_provider();
        _ = provider.install_default();
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_PATIENCE));
        if address.is_encrypted() {
            config = config.tls_config(TlsConfig::builder().root_certs(system_roots()).build());
        }
        if address.is_loopback() {
            config = config.proxy(None);
        }
        Ok(Self { agent: config.build().into(), address, token })
    }

    pub(crate) fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub(super) fn answers(&self) -> bool {
        self.call(&GetAbout {}).is_ok()
    }

    pub(crate) fn call<E: Endpoint>(&self, request: &E) -> Result<E::Answer> {
        let url = format!("{}{}", self.address.url, E::PATH);
        let body = if E::KIND == Kind::Read {
            self.send(
                Request::get(format!("{url}?{}", serde_html_form::to_string(request)?)),
                (),
                Some(ANSWER_PATIENCE),
            )?
        } else {
            let post = Request::post(url).header(header::CONTENT_TYPE, "application/json");
            self.send(post, serde_json::to_vec(request)?, Some(ANSWER_PATIENCE))?
        };
        serde_json::from_reader(BufReader::new(body.into_reader())).with_context(|| self.stranger())
    }

    /// The answer begins only once the whole backup is written, however long that takes.
    pub(crate) fn backup(&self) -> Result<impl Read> {
        let request = Request::post(format!("{}{BACKUP_PATH}", self.address.url));
        Ok(self.send(request, &[], None)?.into_reader())
    }

    fn send(
        &self,
        mut request: request::Builder,
        body: impl AsSendBody,
        patience: Option<Duration>,
    ) -> Result<Body> {
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.trim()));
        }
        let request =
            self.agent.configure_request(request.body(body)?).timeout_recv_response(patience);
        let response = self.agent.run(request.build()).map_err(|cause| self.silence(&cause))?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        match serde_json::from_slice::<Problem>(&body.read_to_vec()?) {
            Ok(problem) if problem.code == "unauthorized" => {
                bail!(
                    "{} needs a valid token; give it in MUSHER_TOKEN or --token, or name its \
                     folder with --store",
                    self.address
                )
            }
            Ok(problem) => Err(problem.into()),
            Err(_) => bail!("{} ({status})", self.stranger()),
        }
    }

    fn silence(&self, cause: &ureq::Error) -> anyhow::Error {
        let remedy = if cause.to_string().contains("certificate") {
            "add its issuer to the system's trust store, or name that in SSL_CERT_FILE"
        } else {
            "check that its engine is running"
        };
        anyhow!("no answer from {}: {cause}; {remedy}", self.address)
    }

    fn stranger(&self) -> String {
        format!("{} does not answer as a console does; check the URL and its prefix", self.address)
    }
}

fn system_roots() -> RootCerts {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|certificate| Certificate::from_der(certificate).to_owned()).into()
}
