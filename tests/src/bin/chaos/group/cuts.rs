//! Cutting a node's connections to the database, from inside it, so that any URL will do.

use std::time::{Duration, Instant};
use std::{fs, io, mem, thread};

/// Shorter than it takes to connect and log in.
const PAUSE: Duration = Duration::from_millis(2);

/// Cuts every connection, wherever it has got to, and every new one until the time has passed.
pub fn cut_connections(lasting: Duration) -> io::Result<()> {
    let began = Instant::now();
    loop {
        for entry in fs::read_dir("/proc/self/fd")? {
            if let Ok(descriptor) = entry?.file_name().to_string_lossy().parse() {
                cut(descriptor);
            }
        }
        if began.elapsed() >= lasting {
            return Ok(());
        }
        thread::sleep(PAUSE);
    }
}

/// Leaves all but a socket whose peer has an address, which in a node is always the database.
#[allow(unsafe_code, reason = "the standard library cannot reach a socket that it does not own")]
fn cut(descriptor: i32) {
    // SAFETY: the address has room for any family, and its length says so. Neither call closes the
    // descriptor, and both fail harmlessly if it is no longer a socket.
    unsafe {
        let mut address: libc::sockaddr_storage = mem::zeroed();
        let mut length = size_of_val(&address) as libc::socklen_t;
        let has_peer = libc::getpeername(descriptor, (&raw mut address).cast(), &mut length) == 0;
        if has_peer && length as usize > size_of::<libc::sa_family_t>() {
            libc::shutdown(descriptor, libc::SHUT_RDWR);
        }
    }
}
