//! Oozie's REST API, over the engine's runs and schedules.

mod coordinators;
mod request;
mod submit;
mod workflows;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::{self, HeaderValue, Method, StatusCode, header};
use musher::schedule::Zone;
use musher::{Client, Error, RunKey, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::request::{Refusal, Request};
use super::Oozie;
use super::coordinator::time;
use super::id::{Id, Kind};

/// Answers the requests that Oozie's clients send. The console serves it under `/oozie`.
///
/// It checks no caller. Take anything but `GET` only from those whom you would give a shell.
#[derive(Clone)]
pub struct Rest {
    oozie: Oozie,
    folder: Option<PathBuf>,
    /// What lists need of runs that have ended, which takes a replay to learn.
    summaries: Arc<Mutex<HashMap<RunKey, workflows::Summary>>>,
}

/// One request, being answered.
struct Exchange<'a> {
    rest: &'a Rest,
    client: &'a Client,
    request: Request,
}

enum Answer {
    Json(Value),
    Created(Id),
    Xml(String),
    Text(String),
    Nothing,
}

impl Rest {
    /// It takes applications from the [mounts](super::Settings::mounts) alone.
    pub fn new(oozie: Oozie) -> Self {
        Self { oozie, folder: None, summaries: Arc::default() }
    }

    /// Also takes applications from this folder.
    #[must_use]
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: std::path::absolute(folder.into()).ok(), ..self }
    }

    /// Carries out a request whose path begins with `/oozie`. It blocks.
    pub fn answer(
        &self,
        client: &Client,
        request: http::Request<Vec<u8>>,
    ) -> http::Response<String> {
        let exchange = Exchange { rest: self, client, request: Request::new(request) };
        let json = "application/json;charset=UTF-8";
        let (status, media, body) = match exchange.route() {
            Ok(Answer::Json(value)) => (StatusCode::OK, json, value.to_string()),
            Ok(Answer::Created(id)) => {
                (StatusCode::CREATED, json, json!({"id": id.to_string()}).to_string())
            }
            Ok(Answer::Xml(text)) => (StatusCode::OK, "application/xml;charset=UTF-8", text),
            Ok(Answer::Text(text)) => (StatusCode::OK, "text/plain;charset=UTF-8", text),
            Ok(Answer::Nothing) => return http::Response::default(),
            Err(Refusal { status, code, message }) => {
                return Self::refusal(status, &code, &message);
            }
        };
        response(status, media, body)
    }

    /// An error as Oozie's clients read it, such as for a caller who is not let in.
    pub fn refusal(status: StatusCode, code: &str, message: &str) -> http::Response<String> {
        let message = format!("{code}: {}", crate::Secrets::default().mask(message));
        let body = json!({"errorMessage": message, "httpStatusCode": status.as_u16()});
        let mut response = response(status, "application/json;charset=UTF-8", body.to_string());
        let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
        let line: String = line
            .chars()
            .take(2000)
            .map(|it| if it.is_ascii_graphic() { it } else { ' ' })
            .collect();
        for (name, text) in [("oozie-error-code", code), ("oozie-error-message", &line)] {
            response
                .headers_mut()
                .extend(text.parse().map(|it| (header::HeaderName::from_static(name), it)));
        }
        response
    }
}

impl std::fmt::Debug for Rest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rest").field("folder", &self.folder).finish_non_exhaustive()
    }
}

fn response(status: StatusCode, media: &'static str, body: String) -> http::Response<String> {
    let mut response = http::Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media));
    response
}

impl Exchange<'_> {
    fn route(&self) -> Result<Answer, Refusal> {
        let parts: Vec<_> =
            self.request.path.split('/').filter(|it| !it.is_empty()).skip(1).collect();
        let resource = match &parts[..] {
            ["v0" | "v1" | "v2", resource @ ..] => resource,
            resource @ (["versions"] | ["callback"]) => resource,
            _ => &[],
        };
        let version = env!("CARGO_PKG_VERSION");
        match (&self.request.method, resource) {
            (&Method::GET, ["versions"]) => Ok(Answer::Json(json!([0, 1, 2]))),
            (&Method::GET, ["admin", "status"]) => Ok(Answer::Json(json!({
                "systemMode": if self.client.health().is_ok() { "NORMAL" } else { "SAFEMODE" }
            }))),
            (&Method::GET, ["admin", "build-version"]) => Ok(Answer::Json(json!({
                "buildVersion": format!("Musher {version}"),
                "buildInfo": {"build.version": version},
            }))),
            // In Oozie it only prompts a poll, and here polls are frequent.
            (&Method::GET | &Method::POST, ["callback"]) => {
                let missing = || Refusal::new("E0402", "a callback needs an `id` and a `status`");
                self.request.get("id").and(self.request.get("status")).ok_or_else(missing)?;
                Ok(Answer::Nothing)
            }
            (&Method::POST, ["jobs"]) => self.submit(),
            (&Method::GET, ["jobs"]) => match self.request.get("jobtype").unwrap_or("wf") {
                kind if kind.contains("wf") => self.list_workflows(),
                kind if kind.contains("coord") => self.list_coordinators(),
                kind if kind.contains("bundle") => self.list_bundles(),
                _ => Err(self.request.unknown("jobtype", "wf, coordinator or bundle")),
            },
            (&Method::GET | &Method::PUT, ["job", id]) => self.job(id),
            (method, _) => {
                let message = format!("Musher does not serve {method} {}", self.request.path);
                Err(Refusal { status: StatusCode::NOT_FOUND, ..Refusal::new("E0301", message) })
            }
        }
    }

    fn job(&self, text: &str) -> Result<Answer, Refusal> {
        let (job, part) = text.split_once('@').map_or((text, None), |(job, it)| (job, Some(it)));
        let id = Id::parse(job).ok_or_else(|| Refusal::no_job(text))?;
        let is_read = self.request.method == Method::GET;
        match (id.kind, part) {
            (Kind::Coordinator, Some(number)) if is_read => self.show_action(id, number),
            (Kind::Coordinator, None) if is_read => self.show_coordinator(id),
            (Kind::Coordinator, None) => self.steer_coordinator(id),
            (Kind::Bundle, None) if is_read => self.show_bundle(id),
            (Kind::Bundle, None) => self.steer_bundle(id),
            (Kind::Coordinator | Kind::Bundle, _) => Err(Refusal::no_job(text)),
            (_, node) if is_read => self.show_workflow(id, node),
            (_, None) => self.steer_workflow(id),
            (_, Some(_)) => Err(Refusal::no_job(text)),
        }
    }

    /// As in Oozie, a job whose state does not allow it is left as it is.
    fn steer_run(&self, id: &str, action: &str) -> Result<(), Refusal> {
        let run = self.client.by_id(id);
        let request = match action {
            "suspend" => run.pause(),
            "resume" => run.resume(),
            _ => run.cancel(),
        };
        match request.wait() {
            Ok(()) | Err(Error::WrongStatus { .. } | Error::NotFound(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn date(&self, time: impl Into<Option<Timestamp>>) -> Option<String> {
        let zone = self.request.get("timezone").and_then(|it| time::zone(it).ok());
        let time = time::local(time.into()?, &zone.unwrap_or_else(Zone::utc));
        Some(time.strftime("%a, %d %b %Y %T %Z").to_string().replace("UTC", "GMT"))
    }

    fn link(&self, run: &str) -> Option<String> {
        Some(crate::pipeline::link(self.rest.oozie.settings.console_url.as_ref()?, run))
    }
}
