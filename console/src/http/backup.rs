//! Downloading a backup. Callers name no path, so they cannot have files made on this machine.

use std::fs::File;
use std::io;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::routing::post;
use futures_util::stream;
use tokio::io::AsyncReadExt;
use tokio::sync::OwnedSemaphorePermit;

use crate::api::BACKUP_PATH;
use crate::console::blocking;
use crate::{Console, Problem, Role};

const CHUNK_BYTES: usize = 256 << 10;

pub(super) fn routes() -> Router<Console> {
    Router::new().route(BACKUP_PATH, post(backup))
}

async fn backup(State(console): State<Console>, head: Parts) -> Result<impl IntoResponse, Problem> {
    let _place = console.enter(&head, Role::Operator)?;
    let turn = console.backups.clone().try_acquire_owned().map_err(|_| Problem::busy("backups"))?;
    let (file, turn) = blocking(move || Ok((write_copy(&console)?, turn))).await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, file.metadata().map_err(Problem::internal)?.len().to_string()),
    ];
    Ok((headers, Body::from_stream(stream::try_unfold((file.into(), turn), next_chunk))))
}

/// The copy goes to disk first, so that a slow reader does not hold the store's old state.
fn write_copy(console: &Console) -> Result<File, Problem> {
    let unusable = |cause: io::Error| {
        let folder = console.scratch.display();
        Problem::internal(format!("{folder}: {cause}; choose another with `Console::scratch`"))
    };
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("musher-backup-").tempdir_in(&console.scratch).map_err(unusable)?;
    let path = folder.path().join("backup");
    console.client.backup(&path).wait()?;
    File::open(path).map_err(unusable)
}

type Download = (tokio::fs::File, OwnedSemaphorePermit);

async fn next_chunk((mut file, turn): Download) -> io::Result<Option<(Vec<u8>, Download)>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let length = file.read_buf(&mut chunk).await?;
    Ok((length > 0).then_some((chunk, (file, turn))))
}
