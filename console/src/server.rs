//! Serving a console on a port of its own, where the command line can find it.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use tokio::sync::oneshot;

use crate::{Access, Announcement, Console, connections, token};

/// A port for a console. Its address is known before the engine opens, for callback URLs.
///
/// ```
/// # use musher_console::{Console, Listener};
/// # let folder = tempfile::tempdir()?;
/// let engine = musher::Engine::builder().open(&folder)?;
/// let listener = Listener::bind("127.0.0.1:0")?.announce(&folder);
/// let server = listener.serve(Console::new(engine.client()))?;
/// println!("The console is at {}", server.link());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    announcement: Option<PathBuf>,
}

/// A console that is being served, on a thread of its own, until this is dropped.
#[must_use = "the console stops when this is dropped"]
pub struct Server {
    link: String,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
    announcement: Option<PathBuf>,
}

impl Listener {
    /// Takes this address. With port 0, the system chooses one.
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Self> {
        let addresses: Vec<_> = address.to_socket_addrs()?.collect();
        let socket = TcpListener::bind(&*addresses).map_err(|cause| {
            let address = addresses.first().map_or("nothing".into(), SocketAddr::to_string);
            let problem = format!("could not listen on {address}: {cause}; choose another address");
            io::Error::new(cause.kind(), problem)
        })?;
        socket.set_nonblocking(true)?;
        Ok(Self { address: socket.local_addr()?, socket, announcement: None })
    }

    /// Keeps a note in the store's folder while the console is served, so that `musher --store`
    /// finds it.
    #[must_use]
    pub fn announce(self, store: impl AsRef<Path>) -> Self {
        Self { announcement: Some(Announcement::path(store.as_ref())), ..self }
    }

    /// Like [`announce`](Self::announce), in a folder that the engines of a database share.
    #[doc(hidden)]
    #[must_use]
    pub fn announce_among_others(self, folder: &Path) -> Self {
        let path = Announcement::path_for_port(folder, self.address.port());
        Self { announcement: Some(path), ..self }
    }

    /// The console's URL, as seen from this machine.
    pub fn url(&self) -> String {
        let mut address = self.address;
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        format!("http://{address}")
    }

    /// Begins to serve, if the [access](Access::check_address) suits the address. It needs no async
    /// runtime.
    ///
    /// A console that admits nobody gets a [generated](Access::generated) token, which is kept
    /// where it is announced. [`Server::link`] signs in with it.
    pub fn serve(self, mut console: Console) -> io::Result<Server> {
        console.access.check_address(self.address)?;
        if console.access.admits_nobody() {
            console.access = match self.announcement.as_deref().and_then(Path::parent) {
                Some(folder) => Access::generated(folder)?,
                None => Access::with_generated(token::random()?),
            };
        }
        let link = console.access.link(&self.url());
        let announcement = Announcement::new(self.url())?;
        console.announced = Some(announcement.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = Some(serve_on_thread(self.socket, console, stopped)?);
        let server = Server { link, stop: Some(stop), thread, announcement: self.announcement };
        server.announcement.iter().try_for_each(|path| announcement.write(path))?;
        Ok(server)
    }
}

fn serve_on_thread(
    socket: TcpListener,
    console: Console,
    stopped: oneshot::Receiver<()>,
) -> io::Result<JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let socket = {
        let _entered = runtime.enter();
        tokio::net::TcpListener::from_std(socket)?
    };
    std::thread::Builder::new().name("musher-console".into()).spawn(move || {
        runtime.spawn(connections::serve(socket, console.router(), std::future::pending()));
        // A request may be what ended the engine's work, so its answer gets a moment to leave.
        runtime.block_on(async {
            _ = stopped.await;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        });
        runtime.shutdown_background();
    })
}

impl Server {
    /// A link to the console, which signs in if its token was generated.
    pub fn link(&self) -> &str {
        &self.link
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.announcement.take().map(fs::remove_file);
        self.stop = None;
        self.thread.take().map(JoinHandle::join);
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
