//! Airflow's variables and connections, from the environment.

use musher::Failure;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::variables::from_environment;

const PREFIX: &str = "AIRFLOW_CONN_";

pub(super) fn variable(name: &str) -> Option<String> {
    from_environment(&format!("AIRFLOW_VAR_{}", name.to_uppercase()))
}

/// Its fields have Airflow's names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Connection {
    conn_id: String,
    conn_type: Option<String>,
    host: Option<String>,
    login: Option<String>,
    password: Option<String>,
    port: Value,
    schema: Option<String>,
    /// JSON, as text.
    extra: Value,
    extra_dejson: Map<String, Value>,
}

impl Connection {
    pub(super) const FIELDS: [&str; 9] = [
        "conn_id",
        "conn_type",
        "host",
        "login",
        "password",
        "port",
        "schema",
        "extra",
        "extra_dejson",
    ];

    /// An error never quotes the variable, which holds a password.
    pub(super) fn named(id: &str) -> Option<Result<Self, String>> {
        let name = format!("{PREFIX}{}", id.to_uppercase());
        let text = from_environment(&name)?;
        let parsed = match text.trim_start().starts_with('{') {
            true => serde_json::from_str(&text).ok(),
            false => Self::from_uri(&text),
        };
        let malformed = || format!("`{name}` is no connection; write it as a URI or as JSON");
        Some(parsed.map(|it| it.completed(id)).ok_or_else(malformed))
    }

    pub(super) fn missing(id: &str) -> Failure {
        let name = id.to_uppercase();
        Failure::permanent(format!("there is no connection `{id}`; set `{PREFIX}{name}`"))
    }

    /// One of its extras, as text.
    pub(super) fn extra(&self, name: &str) -> Option<&str> {
        self.extra_dejson.get(name)?.as_str()
    }

    /// The server that it names, with its login, as Airflow's HTTP hook reads it.
    pub(super) fn base_url(&self) -> Result<url::Url, String> {
        let host = self.host.as_deref().unwrap_or_default();
        let is_secure =
            [&self.schema, &self.conn_type].iter().any(|it| it.as_deref() == Some("https"));
        let scheme = if is_secure { "https" } else { "http" };
        let text = if host.contains("://") { host.into() } else { format!("{scheme}://{host}") };
        let mut url = crate::http::parse_url(&text)?;
        let encode = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        // None of these can fail for a URL that has a host.
        _ = url.set_port(self.port.as_u64().and_then(|it| it.try_into().ok()).or(url.port()));
        _ = url.set_username(&encode(self.login.as_deref().unwrap_or_default()));
        _ = url.set_password(self.password.as_deref().map(encode).as_deref());
        Ok(url)
    }

    /// The extras that Airflow's HTTP hook sends as headers.
    pub(super) fn headers(&self) -> impl Iterator<Item = (String, String)> {
        let options = "timeout allow_redirects proxies proxy stream verify verify_ssl cert \
                       max_redirects trust_env check_response";
        let extras =
            self.extra_dejson.iter().filter(|it| !options.split(' ').any(|name| name == it.0));
        extras.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
    }

    /// All that are well-formed, each with its id in lower case.
    pub(super) fn all() -> Vec<Self> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        names
            .filter_map(|name| Self::named(&name.strip_prefix(PREFIX)?.to_lowercase())?.ok())
            .collect()
    }

    fn from_uri(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once("://")?;
        // No scheme's own rules apply, such as a default port, and the host may be missing.
        let url = url::Url::parse(&format!("x://{rest}"));
        let url = url
            .or_else(|_| url::Url::parse(&format!("x://{}", rest.replacen('@', "@-", 1))))
            .ok()?;
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut options: Map<_, _> =
            url.query_pairs().map(|(name, it)| (name.into(), it.into())).collect();
        let extra =
            options.remove("__extra__").or_else(|| (!options.is_empty()).then(|| options.into()));
        Some(Self {
            conn_type: Some(kind.into()),
            host: Some(decode(url.host_str().filter(|host| *host != "-").unwrap_or_default())),
            login: Some(decode(url.username())).filter(|_| rest.contains('@')),
            password: url.password().map(decode),
            port: url.port().into(),
            schema: Some(decode(url.path().trim_start_matches('/'))),
            extra: extra.into(),
            ..Self::default()
        })
    }

    fn completed(mut self, id: &str) -> Self {
        self.conn_id = id.into();
        self.conn_type =
            self.conn_type.map(|it| it.replace('-', "_").replace("postgresql", "postgres"));
        if let Some(port) = self.port.as_str().and_then(|port| port.parse::<u16>().ok()) {
            self.port = port.into();
        }
        if self.extra.is_object() {
            self.extra = self.extra.to_string().into();
        }
        let parsed = self.extra.as_str().and_then(|json| serde_json::from_str(json).ok());
        Self { extra_dejson: parsed.unwrap_or_default(), ..self }
    }
}
