//! Airflow's variables and connections, from the environment.

use percent_encoding::percent_decode_str;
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
