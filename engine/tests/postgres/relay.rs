//! A network between one engine and the server, which a test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::thread;

use crate::support::*;

pub(crate) struct Relay {
    pub(crate) url: String,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    is_cut: AtomicBool,
    is_silent: AtomicBool,
    /// How many more answers from the server are to be lost, with their connections.
    answers_to_lose: AtomicU32,
}

impl Relay {
    pub(crate) fn new(schema: &Schema) -> Self {
        let url = schema.url();
        let server = url.rsplit('@').next().unwrap().split('/').next().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let relay = Self { url: url + "&sslmode=disable", faults: Arc::default() };
        let faults = relay.faults.clone();
        thread::spawn(move || {
            for engine in listener.incoming().flatten() {
                let server = TcpStream::connect(&server).unwrap();
                faults.clone().carry(&engine, &server, false);
                faults.clone().carry(&server, &engine, true);
            }
        });
        relay
    }

    pub(crate) fn cut(&self, is_cut: bool) {
        self.faults.is_cut.store(is_cut, SeqCst);
    }

    /// Connections stay open, but nothing passes until the silence ends.
    pub(crate) fn silence(&self, is_silent: bool) {
        self.faults.is_silent.store(is_silent, SeqCst);
    }

    /// The server carries out the next statements, but the engine never hears so.
    pub(crate) fn lose_answers(&self, count: u32) {
        self.faults.answers_to_lose.store(count, SeqCst);
    }

    pub(crate) fn has_lost_them(&self) -> bool {
        self.faults.answers_to_lose.load(SeqCst) == 0
    }
}

impl Faults {
    fn carry(self: Arc<Self>, from: &TcpStream, to: &TcpStream, carries_answers: bool) {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                while self.is_silent.load(SeqCst) {
                    thread::sleep(Duration::from_millis(20));
                }
                let bytes = &buffer[..length];
                let is_lost = self.is_cut.load(SeqCst) || (carries_answers && self.loses(bytes));
                if is_lost || to.write_all(bytes).is_err() {
                    break;
                }
            }
            _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
        });
    }

    /// The answer to a prepared statement begins with BindComplete.
    fn loses(&self, answer: &[u8]) -> bool {
        answer.starts_with(b"2\0\0\0\x04")
            && fastrand::u8(..4) == 0
            && self.answers_to_lose.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)).is_ok()
    }
}
