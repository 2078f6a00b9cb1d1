//! An HTTP server on loopback.

use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tiny_http::{Header, Response, Server};

pub(crate) type Seen = Arc<Mutex<Vec<(String, String)>>>;

/// Gives its URL, and each request as `METHOD path` and a body.
pub(crate) fn serve(
    mut answer: impl FnMut(&str) -> (u16, Value) + Send + 'static,
) -> (String, Seen) {
    let (server, seen) = (Server::http("127.0.0.1:0").unwrap(), Seen::default());
    let (url, log) = (format!("http://{}", server.server_addr()), seen.clone());
    std::thread::spawn(move || {
        for mut request in server.incoming_requests() {
            let (line, mut body) =
                (format!("{} {}", request.method(), request.url()), String::new());
            Read::read_to_string(request.as_reader(), &mut body).unwrap();
            let (status, json) = answer(&line);
            log.lock().unwrap().push((line, body));
            let mut response = Response::from_string(json.to_string()).with_status_code(status);
            if let Some(location) = json["location"].as_str() {
                response.add_header(Header::from_bytes("Location", location).unwrap());
            }
            _ = request.respond(response);
        }
    });
    (url, seen)
}
