//! Where the log is kept, and how to check, back up and restore it.
//!
//! [`Builder::open`](crate::Builder::open) uses a [`SledStore`] with default options. For any
//! other, open it yourself and pass it to [`Builder::open_store`](crate::Builder::open_store).
//!
//! ```
//! use musher::Engine;
//! use musher::store::{self, Durability, SledOptions, SledStore};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let [folder, file, elsewhere] = ["a", "b", "c"].map(|name| scratch.path().join(name));
//! let options = SledOptions::default().durability(Durability::ProcessCrash);
//! let opened = SledStore::open_with(folder, options)?;
//! let engine = Engine::builder().open_store(std::sync::Arc::new(opened))?;
//! engine.backup(&file).wait()?;
//!
//! let copy = SledStore::open(elsewhere)?;
//! store::restore(&file, &copy)?;
//! store::verify(&copy)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::path::Path;

pub use musher_storage::backup::{Totals, restore, verify as verify_backup, write as backup};
pub use musher_storage::{
    Durability, Error, Loss, MemoryStore, Salvaged, SledOptions, SledStore, Store, Vitals, salvage,
};

#[cfg(feature = "postgres")]
pub use musher_storage::postgres::PostgresStore;

pub use crate::inspect::verify;

/// A connection string has at least one of these. The last two are of other drivers' strings.
const CONNECTION_KEYS: &str = "host hostaddr port dbname user password passfile service options \
    connect_timeout application_name target_session_attrs sslmode sslrootcert sslcert sslkey \
    schema lease connections server database";

/// Whether [`Builder::open`](crate::Builder::open) takes this for the address of a PostgreSQL
/// database, which is a URL or libpq's `name=value` pairs, and not for a folder.
#[doc(hidden)]
pub fn is_url(place: &str) -> bool {
    let scheme = place.trim_start().split_once("://").map_or("", |(scheme, _)| scheme);
    let has_scheme = ["postgres", "postgresql"].iter().any(|it| scheme.eq_ignore_ascii_case(it));
    has_scheme || (is_pairs(place) && !Path::new(place).exists())
}

/// Refuses what may be a database's address, which would make a local store and show its password.
#[doc(hidden)]
pub fn check_folder(place: &Path) -> Result<(), crate::model::Error> {
    let text = place.to_string_lossy().to_ascii_lowercase();
    let marks = ["://", "postgres:/", "postgresql:/", "password=", ":host=", ":dbname="];
    // A file of variables may pass on its quotes, or its byte-order mark.
    let unquoted = text.trim_start_matches(['"', '\'', '\u{feff}', ' ']);
    let problem = if is_pairs(unquoted) && place.exists() {
        // It may hold open runs, which neither guess may leave behind.
        "this is both a database's address and the name of a folder; write `./` before it to use \
         the folder, or move the folder away to use the database"
    } else if is_pairs(unquoted) || marks.iter().any(|mark| text.contains(mark)) {
        "a folder was expected, and this looks like a database's address; \
         a store in PostgreSQL is postgres://user:password@host:5432/database"
    } else {
        return Ok(());
    };
    Err(crate::model::Error::Invalid(problem.into()))
}

fn is_pairs(place: &str) -> bool {
    let Some((names_and_values, _last_value)) = place.rsplit_once('=') else { return false };
    let pieces: Vec<_> = names_and_values.split('=').map(str::trim).collect();
    let begins_with_name = pieces[0].chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    let ends_with_key = |piece: &&str| {
        let name = piece.rsplit(|c: char| c.is_whitespace() || c == ';').next().unwrap_or(piece);
        CONNECTION_KEYS.split(' ').any(|key| key.eq_ignore_ascii_case(name))
    };
    begins_with_name && pieces.iter().any(ends_with_key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_string_is_never_a_folder() {
        for address in [
            "host=db dbname=shop",
            " dbname = shop",
            "service=shop",
            "sslrootcert=system",
            "application_name=x user=app",
            "hots=db dbname=shop",
            "Server=db;Database=shop;Pwd=secret",
        ] {
            assert!(is_url(address) && check_folder(address.as_ref()).is_err(), "{address}");
        }
        for garbled in ["'host=db dbname=shop'", "\u{feff}host=db", "pgsql:host=db;dbname=shop"] {
            assert!(!is_url(garbled) && check_folder(garbled.as_ref()).is_err(), "{garbled}");
        }
        for folder in ["data", "./host=db", "date=2026/store", "/srv/user=app", "my user=app"] {
            assert!(!is_url(folder) && check_folder(folder.as_ref()).is_ok(), "{folder}");
        }
    }
}
