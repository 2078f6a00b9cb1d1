//! `HttpSensor`.

use std::collections::BTreeMap;

use musher::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ureq::http::Method;

use super::{Next, Target};
use crate::dag::connections::Connection;
use crate::http::{self, parse_url};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Request {
    endpoint: String,
    http_conn_id: Option<String>,
    method: Option<String>,
    #[serde(default)]
    request_params: BTreeMap<String, Value>,
    #[serde(default)]
    headers: BTreeMap<String, Value>,
    response_error_codes_allowlist: Option<Vec<Value>>,
}

pub(super) fn begin(request: Request) -> Result<Next, Failure> {
    let words = http::shown(request.prepare()?.0.as_str());
    Ok(Next::LookFor(Target::Http(request), words))
}

impl Request {
    /// The connection is read at each look, so its password is never stored.
    fn prepare(&self) -> Result<(url::Url, BTreeMap<String, String>), Failure> {
        let id = self.http_conn_id.as_deref().unwrap_or("http_default");
        let (mut url, mut headers) = match parse_url(&self.endpoint) {
            Ok(url) if self.http_conn_id.is_none() => (url, BTreeMap::new()),
            _ => {
                let connection = Connection::named(id).ok_or_else(|| Connection::missing(id))?;
                let connection = connection.map_err(Failure::permanent)?;
                let malformed =
                    |cause| Failure::permanent(format!("the connection `{id}`: {cause}"));
                let base = connection.base_url().map_err(malformed)?;
                let path = self.endpoint.trim_start_matches('/');
                let url = parse_url(&format!("{}/{path}", base.as_str().trim_end_matches('/')));
                (url.map_err(malformed)?, connection.headers().collect())
            }
        };
        for (name, value) in &self.request_params {
            // As Python's `requests` writes them.
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for value in values.iter().filter(|it| !it.is_null()) {
                url.query_pairs_mut().append_pair(name, &text(value));
            }
        }
        headers.extend(self.headers.iter().map(|(name, value)| (name.clone(), text(value))));
        Ok((url, headers))
    }

    pub(super) fn succeeds(&self) -> Result<bool, Failure> {
        let (url, headers) = self.prepare()?;
        let is_head = self.method.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("head"));
        let (method, shown) =
            (if is_head { Method::HEAD } else { Method::GET }, http::shown(url.as_str()));
        let answer = http::send_with(&method, url.as_str(), &headers, None);
        let status = answer.map_err(|it| format!("{shown} did not answer: {}", it.cause))?.status();
        let means_not_yet = match &self.response_error_codes_allowlist {
            Some(codes) => codes.iter().any(|code| status.as_str().starts_with(&text(code))),
            None => status == 404,
        };
        match status.as_u16() {
            ..400 => Ok(true),
            _ if means_not_yet => Ok(false),
            _ => Err(Failure::new(format!("{shown} answered {status}"))),
        }
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        other => other.to_string(),
    }
}
