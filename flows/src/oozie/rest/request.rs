//! What a request carries, and why one is refused.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::http::{self, Method, StatusCode};
use musher::Error;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::Report;
use crate::oozie::{Element, Properties, properties};

/// The most that one page has.
const LEN_MAX: usize = 10_000;
const DEPTH_MAX: usize = 8;

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    parameters: BTreeMap<String, String>,
    body: Vec<u8>,
}

pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) code: String,
    pub(super) message: String,
}

/// Oozie's `name=value;…`. One value must match for each name.
pub(super) struct Conditions(BTreeMap<String, Vec<String>>);

impl Request {
    pub(super) fn new(request: http::Request<Vec<u8>>) -> Self {
        let (head, body) = request.into_parts();
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let path = percent_decode_str(head.uri.path()).decode_utf8_lossy().into();
        Self { method: head.method, path, parameters: query.into_owned().collect(), body }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str).filter(|it| !it.is_empty())
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.get(name).is_some_and(|it| it.eq_ignore_ascii_case("true"))
    }

    pub(super) fn unknown(&self, name: &str, known: &str) -> Refusal {
        let given = self.get(name).unwrap_or_default();
        Refusal::new("E0303", format!("`{name}` is `{given}`; here it can be {known}"))
    }

    /// The page that `offset` and `len` choose, with those two and `total` beside it.
    pub(super) fn page<T>(
        &self,
        key: &str,
        all: Vec<T>,
        usual: usize,
        describe: impl FnMut(T) -> Result<Value, Refusal>,
    ) -> Result<Value, Refusal> {
        let number = |name, usual: usize| match self.get(name).map(str::parse::<i64>) {
            Some(Err(_)) => Err(self.unknown(name, "a whole number")),
            Some(Ok(number @ 1..)) => Ok(number as usize),
            _ => Ok(usual),
        };
        let (offset, len, total) =
            (number("offset", 1)?, number("len", usual)?.min(LEN_MAX), all.len());
        let page: Vec<_> =
            all.into_iter().skip(offset - 1).take(len).map(describe).collect::<Result<_, _>>()?;
        Ok(json!({key: page, "offset": offset, "len": len, "total": total}))
    }

    pub(super) fn conditions(&self, known: &[&str]) -> Result<Conditions, Refusal> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for item in self.get("filter").unwrap_or_default().split(';').filter(|it| !it.is_empty()) {
            let pair = item.split_once('=').map(|(name, value)| (name.to_lowercase(), value));
            let (name, value) =
                pair.filter(|(name, _)| known.contains(&&**name)).ok_or_else(|| {
                    Refusal::new(
                        "E0420",
                        format!("`{item}` is no filter here; use {}", known.join(", ")),
                    )
                })?;
            all.entry(name).or_default().push(value.into());
        }
        Ok(Conditions(all))
    }

    /// The `<configuration>` in its body.
    pub(super) fn properties(&self) -> Result<Properties, Refusal> {
        let (text, ..) = encoding_rs::UTF_8.decode(&self.body);
        if text.trim().is_empty() {
            return Ok(Properties::new());
        }
        let root = Element::parse(&text, DEPTH_MAX)
            .map_err(|(_, it)| Refusal::new("E0700", it.message))?;
        if root.name != "configuration" {
            return Err(Refusal::new(
                "E0700",
                "the body is no `<configuration>`; send the job's properties",
            ));
        }
        Ok(properties::of_element(&root))
    }
}

impl Conditions {
    pub(super) fn values(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub(super) fn allow(&self, name: &str, value: &str) -> bool {
        self.0.get(name).is_none_or(|wanted| wanted.iter().any(|it| it == value))
    }

    /// Whether its `status` allows this one. `status!` excludes.
    pub(super) fn allow_status(&self, status: &str) -> bool {
        self.allow("status", status) && !self.values("status!").iter().any(|it| it == status)
    }
}

impl Refusal {
    pub(super) fn new(code: &str, message: impl Display) -> Self {
        Self { status: StatusCode::BAD_REQUEST, code: code.into(), message: message.to_string() }
    }

    pub(super) fn no_job(id: impl Display) -> Self {
        Self::new("E0604", format!("Job does not exist [{id}]"))
    }
}

impl From<&Report> for Refusal {
    fn from(report: &Report) -> Self {
        let code = report.errors().next().map(|it| it.code).filter(|it| is_oozies(it));
        let errors = report.errors().cloned().collect();
        Self::new(code.unwrap_or("E0701"), Report::new(&report.path, errors))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match (&error, text.split_once(": ").filter(|(code, _)| is_oozies(code))) {
            (_, Some((code, message))) => Self::new(code, message),
            (Error::NotFound(id), _) => Self::no_job(id),
            (Error::Invalid(_) | Error::TooLarge { .. } | Error::Conflict { .. }, _) => {
                Self::new("E0307", text)
            }
            _ => Self { status: StatusCode::INTERNAL_SERVER_ERROR, ..Self::new("E0307", text) },
        }
    }
}

fn is_oozies(code: &str) -> bool {
    code.strip_prefix('E').is_some_and(|it| it.len() == 4 && it.parse::<u16>().is_ok())
}
