//! The routes, and what every request and response goes through.

mod backup;
mod body;
mod callbacks;
mod endpoints;
mod guard;
mod live;
#[cfg(feature = "flows")]
mod oozie;
mod openapi;
mod probes;
mod ui;

use axum::Router;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;

use crate::{Console, Problem};

/// Nothing inline and nothing from elsewhere, so text that slipped into a page could not run.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

impl Console {
    /// The routes. Mount them under any prefix with [`Router::nest_service`], or serve them alone.
    /// [`serve`](crate::serve) bounds the connections, which a router cannot.
    pub fn router(self) -> Router {
        let unknown = async || Problem::not_found("no such route; `api/openapi.json` lists them");
        let wrong_method = async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "invalid", "use the method in `Allow`")
        };
        let router = Router::new();
        #[cfg(feature = "flows")]
        let router = router.merge(oozie::routes());
        router
            .merge(endpoints::routes())
            .merge(callbacks::routes())
            .merge(live::routes())
            .merge(backup::routes())
            .merge(probes::routes())
            .merge(openapi::routes())
            .merge(ui::routes())
            .fallback(unknown)
            .method_not_allowed_fallback(wrong_method)
            .layer(map_response(add_safety_headers))
            .layer(from_fn_with_state(self.clone(), guard::close_for_strangers))
            .with_state(self)
    }
}

async fn add_safety_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}
