//! The HTTP API and web UI of the Musher workflow engine, as an axum router.
//!
//! ```no_run
//! use musher_console::{Access, Console};
//!
//! # async fn serve(engine: musher::Engine) -> std::io::Result<()> {
//! let access = Access::generated("data")?;
//! println!("The console is at {}", access.link("http://127.0.0.1:3000/admin"));
//! let console = Console::new(engine.client()).access(access);
//! let app = axum::Router::new().nest_service("/admin", console.router());
//! let socket = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
//! musher_console::serve(socket, app, std::future::pending()).await;
//! # Ok(())
//! # }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Mount it in a service's router | [`Console`], [`serve`] |
//! | Serve it on a port of its own | [`Listener`] |
//! | Choose who gets in | [`Access`] |
//! | Serve `/metrics` | [`Metrics`] |
//! | Call it | `GET /api/openapi.json` |
//!
//! The router is axum 0.8's, and a tower service on `http` 1.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod access;
mod announcement;
// For the command line alone, which is released with this crate. The stable API is the HTTP one.
#[doc(hidden)]
pub mod api;
mod builtin;
mod connections;
mod console;
mod counts;
mod http;
mod metrics;
mod private;
mod problem;
mod server;
mod token;

pub use self::metrics::Metrics;
pub use access::{Access, Role};
pub use connections::serve;
pub use console::Console;
pub use problem::Problem;
pub use server::{Listener, Server};
#[doc(hidden)]
pub use {announcement::Announcement, builtin::is_builtin, private::create_private_folder};

/// Has the tests compile the Rust in the docs.
#[cfg(doctest)]
mod docs {
    #[doc = include_str!("../../docs/console.md")]
    struct Console;
    #[doc = include_str!("../../docs/operations.md")]
    struct Operations;
}
