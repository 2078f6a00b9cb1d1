//! Starting the engine's own threads.

use std::thread::JoinHandle;

use crate::model::Error;

pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    std::thread::Builder::new().name(format!("musher-{name}")).spawn(work).map_err(no_thread)
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    Error::Stopped(format!("a thread could not be started: {cause}"))
}
