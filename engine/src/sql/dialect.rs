//! What differs between SQLite and PostgreSQL.

use futures_util::future::BoxFuture;
use sqlx::{Postgres, Sqlite};

/// A database that Musher can keep its tables in: `sqlx::Sqlite` or `sqlx::Postgres`.
pub trait Dialect: Statements {}

/// Every query here gives a number, a text and some bytes, or nothing.
pub(super) type Row = (i64, String, Vec<u8>);

#[derive(Debug)]
pub enum Argument<'a> {
    Number(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// It cannot be named from outside, so nothing else is a [`Dialect`].
pub trait Statements: sqlx::Database {
    /// Whether rows can be locked without holding up all other writers.
    const LOCKS_ROWS: bool;

    fn create_tables(connection: &mut Self::Connection) -> BoxFuture<'_, sqlx::Result<()>>;

    fn fetch<'a>(
        connection: &'a mut Self::Connection,
        query: &'static str,
        arguments: &'a [Argument<'a>],
    ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>>;
}

macro_rules! dialect {
    ($database:ty, $tables:literal, locks_rows: $locks_rows:literal) => {
        impl Dialect for $database {}

        impl Statements for $database {
            const LOCKS_ROWS: bool = $locks_rows;

            fn create_tables(connection: &mut Self::Connection) -> BoxFuture<'_, sqlx::Result<()>> {
                let created = sqlx::Executor::execute(connection, include_str!($tables));
                Box::pin(async move { created.await.map(drop) })
            }

            fn fetch<'a>(
                connection: &'a mut Self::Connection,
                query: &'static str,
                arguments: &'a [Argument<'a>],
            ) -> BoxFuture<'a, sqlx::Result<Vec<Row>>> {
                let query = arguments.iter().fold(sqlx::query_as(query), |query, it| match *it {
                    Argument::Number(number) => query.bind(number),
                    Argument::Text(text) => query.bind(text),
                    Argument::Bytes(bytes) => query.bind(bytes),
                });
                Box::pin(query.fetch_all(connection))
            }
        }
    };
}

dialect!(Sqlite, "sqlite.sql", locks_rows: false);
dialect!(Postgres, "postgres.sql", locks_rows: true);
