//! Letting a request in.

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Version, header};
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::OwnedSemaphorePermit;

use crate::connections::Bounded;
use crate::{Console, Problem, Role};

impl Console {
    /// Checks the caller, who then holds one of a limited number of places.
    pub(super) fn enter(
        &self,
        request: &Parts,
        needed: Role,
    ) -> Result<(Role, OwnedSemaphorePermit), Problem> {
        let role = self.role(request)?;
        if role < needed {
            return Err(Problem::forbidden("this takes an operator, and you may only read"));
        }
        let place = self.requests.clone().try_acquire_owned();
        Ok((role, place.map_err(|_| Problem::busy("requests"))?))
    }

    fn role(&self, request: &Parts) -> Result<Role, Problem> {
        self.access.role(request, self.announced.as_ref().map(|it| it.token.as_str()))
    }
}

/// A router can neither count connections nor time them. So on a server that may do neither, it
/// ends the connection of a caller with no role, who could otherwise leave it idle for ever.
pub(super) async fn close_for_strangers(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    let is_unbounded = head.version < Version::HTTP_2 && head.extensions.get::<Bounded>().is_none();
    let is_stranger = is_unbounded && console.role(&head).is_err();
    let mut response = next.run(Request::from_parts(head, body)).await;
    if is_stranger {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
