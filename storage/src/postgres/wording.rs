//! Putting the driver's errors into words.

use std::error::Error as _;
use std::io;

/// The remedy when nothing answered.
pub(super) const UNREACHABLE: &str = "check the address, and that the server is running";

/// The error and its cause, without the details in which the server quotes values.
pub(super) fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) fn remedy(error: &tokio_postgres::Error) -> &'static str {
    match (error.code().map(|state| state.code()), tls_error(error)) {
        (Some("28000" | "28P01"), _) => "check the user and password, and the server's pg_hba.conf",
        (Some("3D000"), _) => "create the database, or correct its name",
        (Some("42501"), _) => {
            "grant the user CREATE on the database, or make it the schema's owner"
        }
        (Some(_), _) => "see the server's log",
        (None, Some(rustls::Error::InvalidCertificate(_))) => {
            "check the host's name, and that `sslrootcert` holds the root of the server's certificate"
        }
        (None, Some(_)) => "check `sslcert`, `sslkey` and the server's TLS settings",
        // The driver gives these errors no kind that can be matched.
        _ if explain(error).ends_with("password missing") => {
            "give the password in the address, in PGPASSWORD or in ~/.pgpass"
        }
        _ if explain(error).ends_with("does not support TLS") => {
            "turn on the server's `ssl`, or lower `sslmode` (or PGSSLMODE)"
        }
        _ => UNREACHABLE,
    }
}

pub(super) fn tls_error(error: &tokio_postgres::Error) -> Option<&rustls::Error> {
    error.source()?.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()
}
