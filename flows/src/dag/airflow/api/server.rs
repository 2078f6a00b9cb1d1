//! Serving the API on a Unix socket in the workspace.
//!
//! Each engine has a socket of its own in one folder, and a task tries all that it finds there. So
//! it reaches the engine that follows a restart, or the one that takes over its run.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use musher::{Client, Error, Failure};
use parking_lot::Mutex;

use super::{Served, router};
use crate::Workspace;
use crate::workspace::{create_private_folder, if_found};

/// No run's folder has such a name.
/// A socket's address has room for about a hundred bytes. A longer folder is reached by a link.
const FOLDER_BYTES_MAX: usize = 80;
const FOLDER: &str = ".api";
const SUFFIX: &str = ".socket";
const HEALTH_INTERVAL: Duration = Duration::from_secs(5);

/// One engine's server, which starts when a task first needs it, and ends with the engine.
#[derive(Clone)]
pub(in crate::dag) struct Api {
    workspace: Workspace,
    running: Arc<Mutex<Option<Running>>>,
}

struct Running {
    socket: PathBuf,
    thread: JoinHandle<()>,
}

impl Api {
    pub(in crate::dag) fn new(workspace: Workspace) -> Self {
        Self { workspace, running: Arc::default() }
    }

    /// Sees to it that requests are answered, and gives the socket.
    pub(in crate::dag) fn serve(&self, client: Client) -> Result<PathBuf, Failure> {
        let mut running = self.running.lock();
        if let Some(it) =
            running.as_ref().filter(|it| !it.thread.is_finished() && it.socket.exists())
        {
            return Ok(it.socket.clone());
        }
        let folder = self.workspace.folder().join(FOLDER);
        let started = start(&folder, Served { client, workspace: self.workspace.clone() });
        let started = started.map_err(|error| {
            Failure::new(format!("cannot listen for tasks in {}: {error}", folder.display()))
        })?;
        Ok(running.insert(started).socket.clone())
    }
}

fn start(folder: &Path, served: Served) -> io::Result<Running> {
    let (listener, socket) = listen(folder)?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _entered = runtime.enter();
        tokio::net::UnixListener::from_std(listener)?
    };
    let own = socket.clone();
    let thread =
        std::thread::Builder::new().name("musher-airflow-api".into()).spawn(move || {
            let client = served.client.clone();
            runtime.spawn(axum::serve(listener, router(served)).into_future());
            runtime.block_on(async {
                while !matches!(client.health(), Err(Error::ShutDown | Error::Stopped(_))) {
                    tokio::time::sleep(HEALTH_INTERVAL).await;
                }
            });
            // The next engine deletes it otherwise.
            _ = fs::remove_file(own);
        })?;
    Ok(Running { socket, thread })
}

/// Makes a new socket, and deletes those of engines that have gone.
fn listen(folder: &Path) -> io::Result<(UnixListener, PathBuf)> {
    create_private_folder(folder)?;
    let is_long = folder.as_os_str().len() > FOLDER_BYTES_MAX;
    // Not in `TMPDIR`, which may be long itself.
    let links = is_long.then(|| tempfile::tempdir_in("/tmp")).transpose()?;
    let link = links.as_ref().map(|it| it.path().join("to"));
    link.iter().try_for_each(|link| symlink(std::path::absolute(folder)?, link))?;
    let short = link.as_deref().unwrap_or(folder);

    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        let is_dead = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
        if name.to_string_lossy().ends_with(SUFFIX)
            && UnixStream::connect(short.join(&name)).is_err_and(is_dead)
        {
            if_found(fs::remove_file(folder.join(name)))?;
        }
    }
    // It gets its name once it listens, so that no other engine takes it for dead.
    let draft = format!("{:012x}", fastrand::u64(..1 << 48));
    let listener = UnixListener::bind(short.join(&draft))?;
    let socket = folder.join(format!("{draft}{SUFFIX}"));
    fs::rename(folder.join(draft), &socket)?;
    Ok((listener, socket))
}
