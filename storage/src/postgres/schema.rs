//! Creating the schema, and bringing an older one up to date.

use super::server::{ANSWER_LIMIT, Connection, Server, Trouble};
use crate::Error;

/// Each takes a schema to the format of its number. One that has been released never changes.
const MIGRATIONS: [&str; 2] = [include_str!("format_1.sql"), include_str!("format_2.sql")];

/// Gives the database's encoding if it cannot hold all text. `SQL_ASCII` stores any bytes.
pub(super) const WRONG_ENCODING: &str = "SELECT name
    FROM current_setting('server_encoding') AS name WHERE name NOT IN ('UTF8', 'SQL_ASCII')";
const AS_UTF8: &str = "--encoding UTF8 --template template0";

enum Found {
    Ready,
    Foreign,
    WrongEncoding(String),
    Newer(u32),
}

pub(super) fn migrate(server: &Server) -> Result<(), Error> {
    let migrate = || {
        let mut connection = server.connect(None)?;
        server.wait(ANSWER_LIMIT, bring_up_to_date(&mut connection, &server.address.schema))
    };
    let place = server.address.place();
    match migrate().map_err(|trouble: Trouble| server.error(&trouble))? {
        Found::Ready => Ok(()),
        Found::Foreign => Err(Error::Database {
            place,
            problem: "the schema holds other tables; name a new one with `?schema=`".into(),
        }),
        Found::WrongEncoding(encoding) => Err(Error::Database {
            place,
            problem: format!("{}; use one made with `createdb {AS_UTF8}`", too_narrow(&encoding)),
        }),
        Found::Newer(found) => Err(Error::NewerFormat {
            path: place.into(),
            found,
            supported: MIGRATIONS.len() as u32,
        }),
    }
}

/// For a store that an earlier release made in such a database.
pub(super) fn must_move(server: &Server, encoding: &str) -> Error {
    let remedy = format!(
        "stop its engines, `musher backup` it, and `musher restore` it into a database made with \
         `createdb {AS_UTF8}`"
    );
    let problem = format!("{}; {remedy}", too_narrow(encoding));
    Error::Database { place: server.address.place(), problem }
}

fn too_narrow(encoding: &str) -> String {
    format!("the database's encoding is {encoding}, which cannot hold every id, name and label")
}

pub(super) fn exists(server: &Server) -> Result<bool, Error> {
    let sql = "SELECT EXISTS (
        SELECT FROM pg_class JOIN pg_namespace space ON relnamespace = space.oid WHERE nspname = $1
    )";
    let ask = || {
        let connection = server.connect(None)?;
        server.wait(ANSWER_LIMIT, async {
            connection.session.client.query_one(sql, &[&server.address.schema]).await?.try_get(0)
        })
    };
    ask().map_err(|trouble: Trouble| server.error(&trouble))
}

async fn bring_up_to_date(
    connection: &mut Connection,
    schema: &str,
) -> Result<Found, tokio_postgres::Error> {
    let transaction = connection.session.client.transaction().await?;
    // Replicas often start together.
    transaction.execute("SELECT pg_advisory_xact_lock(hashtext($1))", &[&schema]).await?;
    let survey = "
        SELECT count(space.oid) > 0, count(class.oid) > 0, bool_or(relname = 'musher_format')
        FROM pg_namespace space LEFT JOIN pg_class class ON relnamespace = space.oid
        WHERE nspname = $1";
    let row = transaction.query_one(survey, &[&schema]).await?;
    let (exists, has_tables): (bool, bool) = (row.try_get(0)?, row.try_get(1)?);
    let wrong_encoding = transaction.query_opt(WRONG_ENCODING, &[]).await?;
    if !has_tables && let Some(row) = &wrong_encoding {
        return Ok(Found::WrongEncoding(row.try_get(0)?));
    }
    if !exists {
        transaction.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
    }
    let format = format!("\"{schema}\".musher_format");
    if !has_tables {
        let create = format!("CREATE TABLE {format} AS SELECT 0::bigint AS version");
        transaction.batch_execute(&create).await?;
    } else if row.try_get::<_, Option<bool>>(2)? != Some(true) {
        return Ok(Found::Foreign);
    }
    let row = transaction.query_one(&format!("SELECT version FROM {format}"), &[]).await?;
    let version = u32::try_from(row.try_get::<_, i64>(0)?).unwrap_or(u32::MAX);
    let Some(pending) = MIGRATIONS.get(version as usize..) else {
        return Ok(Found::Newer(version));
    };
    // A store in the wrong encoding is only read, so the release that made it can still have it.
    if !pending.is_empty() && wrong_encoding.is_none() {
        transaction.batch_execute(&pending.concat()).await?;
        let record = format!("UPDATE {format} SET version = {}", MIGRATIONS.len());
        transaction.batch_execute(&record).await?;
    }
    transaction.commit().await.map(|()| Found::Ready)
}
