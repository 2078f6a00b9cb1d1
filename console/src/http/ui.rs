//! The web UI's files, compiled in. They hold no data, so anyone may have them.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

use crate::Console;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../ui/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "index.html",
    "icon.svg",
    "base.css",
    "charts.css",
    "main.js",
    "api.js",
    "dom.js",
    "format.js",
    "view.js",
    "widgets.js",
    "dialog.js",
    "actions.js",
    "batch.js",
    "files.js",
    "place.js",
    "pages/attention.js",
    "pages/runs.js",
    "pages/run.js",
    "pages/pipelines.js",
    "pages/schedule.js",
    "schedule/backfill.js",
    "schedule/dates.js",
    "schedule/tasks.js",
    "schedule/trigger.js",
    "run/timeline.js",
    "run/events.js",
    "run/state.js",
    "run/graph.js",
    "run/groups.js",
    "run/layout.js",
    "run/node.js",
    "run/streams.js",
    "run/log.js",
];

pub(super) fn routes() -> Router<Console> {
    let entrances = Router::new().route("/", get(enter)).route("/ui", get(Redirect::to("ui/")));
    FILES.iter().fold(entrances, |router, (name, text)| {
        let path = format!("/ui/{}", name.trim_end_matches("index.html"));
        router.route(&path, get(([(header::CONTENT_TYPE, media_type(name))], *text)))
    })
}

/// The address is relative, so it holds under any prefix, even one that a proxy has removed.
async fn enter(OriginalUri(uri): OriginalUri) -> Redirect {
    match uri.path().rsplit('/').next() {
        None | Some("") => Redirect::to("ui/"),
        Some(last) => Redirect::to(&format!("./{last}/ui/")),
    }
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
