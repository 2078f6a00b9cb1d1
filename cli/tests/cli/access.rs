//! Who gets in to `serve`, who may read its files, and what messages give away.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use musher_console::Access;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::service;
use crate::support::{Desk, assert_mentions};

/// `musher serve`, which is killed with -9 when it is dropped.
struct Served {
    child: Child,
    link: String,
}

impl Served {
    fn start(desk: &Desk, options: &str) -> Self {
        let mut command = with_open_umask(&desk.command(&format!("serve --listen 0 {options}")));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, link: line.strip_prefix("The console is at ").unwrap().into() }
    }

    fn url(&self) -> &str {
        self.link.split("/ui/").next().unwrap()
    }

    fn token(&self) -> &str {
        self.link.split_once("#token=").unwrap().1
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn with_open_umask(command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"umask 0 && exec "$@""#, "sh"]).arg(command.get_program());
    shell.args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    for (removed, _) in command.get_envs() {
        shell.env_remove(removed);
    }
    shell
}

fn assert_private(path: &Path) {
    assert_eq!(path.metadata().unwrap().mode() & 0o077, 0, "{}", path.display());
    for entry in fs::read_dir(path).into_iter().flatten() {
        assert_private(&entry.unwrap().path());
    }
}

fn assert_only_the_link_and_the_folder_get_in(desk: &Desk, served: &Served) {
    let (url, stranger) = (served.url(), Desk::new());
    stranger.run(&format!("list --url {url}")).assert_refused("needs a valid token");
    stranger.run(&format!("list --url '{}'", served.link)).ok();
    desk.run(&format!("list --url {url}")).ok();
    desk.run(&format!("list --url {}/ui/", url.replace("127.0.0.1", "localhost"))).ok();
}

#[test]
fn a_generated_token_needs_no_step_and_lasts_through_a_restart() {
    let desk = Desk::new();
    let first = Served::start(&desk, "");
    assert_only_the_link_and_the_folder_get_in(&desk, &first);
    desk.run("schedules").ok();
    let token = first.token().to_owned();
    drop(first);
    let second = Served::start(&desk, "");
    assert_eq!(second.token(), token);
    assert_only_the_link_and_the_folder_get_in(&desk, &second);
}

#[test]
#[ignore = "needs a server"]
fn each_engine_of_a_database_is_found_from_the_folder_that_they_share() {
    let desk = Desk::new();
    let server = std::env::var("MUSHER_TEST_POSTGRES").unwrap();
    let store = format!("--store '{server}?schema=token_{}'", musher::Timestamp::now().as_micros());
    let engines = [Served::start(&desk, &store), Served::start(&desk, &store)];
    assert_eq!(engines[0].token(), engines[1].token());
    engines.iter().for_each(|it| assert_only_the_link_and_the_folder_get_in(&desk, it));
    desk.run(&format!("schedules {store}")).ok();
    assert_private(&desk.path(".musher-work"));
}

#[test]
fn a_token_that_was_given_is_not_printed_and_none_is_generated() {
    let desk = Desk::new();
    desk.run("serve --listen 0.0.0.0:0").assert_refused("no token");
    let served = Served::start(&desk, "--token an-operators-token");
    assert_eq!(served.link, served.url());
    assert!(!desk.path(".musher/console.token").exists());
    Desk::new().run(&format!("list --url {} --token an-operators-token", served.url())).ok();
}

#[test]
fn the_folders_token_is_sent_to_no_other_address() {
    let desk = Desk::new();
    let _served = Served::start(&desk, "");
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", other.local_addr().unwrap());
    let heard = std::thread::spawn(move || read_head(other.accept().unwrap().0).unwrap());
    desk.run(&format!("list --url {url}")).assert_refused("no answer");
    let head = heard.join().unwrap().to_lowercase();
    assert!(head.starts_with("get /api/runs") && !head.contains("authorization"), "{head}");
}

#[test]
fn stores_and_backups_are_for_their_owner_alone_whatever_the_umask() {
    let desk = Desk::new();
    let run =
        |line| assert!(with_open_umask(&desk.command(line)).output().unwrap().status.success());
    let served = Served::start(&desk, "");
    run("backup hot");
    assert_private(&desk.path(".musher"));
    drop(served);
    run("backup cold");
    run("restore hot --store a/restored");
    run("salvage .musher --store saved");
    for name in [".musher", "hot", "cold", "a", "saved"] {
        assert_private(&desk.path(name));
    }
}

#[test]
fn no_message_repeats_the_password_of_a_url() {
    let desk = service::left_behind();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let lines = [
        "URL",
        "list URL",
        "list --status URL",
        "list --limit=URL",
        "list --url URL",
        "show URL",
        "check URL",
        "run URL",
        "backup URL",
        "restore URL",
        "serve URL",
        "serve --remote URL",
        "signal order amount URL",
    ];
    let mut places = vec![format!("postgres://{closed}/shop?password=tiger")];
    for password in ["tiger", "tiger@li/ly", "tiger,li ly", "tiger#lily=?"] {
        places.extend(["postgres", "http"].map(|it| format!("{it}://me:{password}@{closed}/shop")));
    }
    for (line, place) in lines.iter().flat_map(|line| places.iter().map(move |it| (line, it))) {
        let ran = desk.run(&line.replace("URL", &format!("'{place}'")));
        let said = ran.stdout + &ran.stderr;
        assert_eq!(ran.code, Some(2), "{line}, {place}: {said}");
        assert!(!said.contains("tiger"), "{line}, {place}: {said}");
    }
    desk.run("list postgres://me:tiger@db/shop").assert_refused("postgres://me:****@db/shop");
    let help = desk.command("list --help").env("MUSHER_URL", &places[2]).output().unwrap();
    assert!(!String::from_utf8(help.stdout).unwrap().contains("tiger"));
}

/// A request's head, without the empty line that ends it.
fn read_head(stream: impl std::io::Read) -> std::io::Result<String> {
    let lines = BufReader::new(stream).lines();
    let lines = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    lines.map(|line| Ok(line? + "\r\n")).collect()
}

/// Puts TLS in front of a console, under a certificate that `root.crt` has signed.
fn encrypt(desk: &Desk, console: &str) -> String {
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30";
    let root = format!("req -x509 {key} -subj /CN=root -keyout root.key -out root.crt");
    let leaf = format!(
        "req -x509 {key} -subj /CN=leaf -keyout leaf.key -out leaf.crt -CA root.crt -CAkey root.key \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    );
    for line in [root, leaf] {
        let mut openssl = Command::new("openssl");
        let ran = openssl.args(line.split(' ')).current_dir(desk.path("")).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
    }
    let chain = vec![CertificateDer::from_pem_file(desk.path("leaf.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(desk.path("leaf.key")).unwrap();
    #[allow(deprecated, reason = "the other provider takes minutes to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key);
    let config = Arc::new(config.unwrap());
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", socket.local_addr().unwrap());
    let console = console.trim_start_matches("http://").to_owned();
    let relay = move |caller: TcpStream| {
        let mut caller = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), caller);
        let head = read_head(&mut caller)?;
        let mut console = TcpStream::connect(&console)?;
        write!(console, "{head}Connection: close\r\n\r\n")?;
        std::io::copy(&mut console, &mut caller).and_then(|_| caller.flush())
    };
    std::thread::spawn(move || socket.incoming().for_each(|caller| _ = relay(caller.unwrap())));
    url
}

#[test]
#[ignore = "needs openssl"]
fn a_console_behind_tls_is_checked_against_the_systems_trust_store() {
    let desk = service::left_behind();
    let engine = service::open(&desk);
    let (server, console) = service::serve(&desk, &engine, Access::new());
    let link = server.link().replace(&console, &encrypt(&desk, &console));
    let list = format!("list --url '{link}'");
    desk.run(&list).assert_refused("trust store");
    let trusting = desk.command(&list).env("SSL_CERT_FILE", "root.crt").output().unwrap();
    assert_mentions(&String::from_utf8(trusting.stdout).unwrap(), &["order", "stalled"]);
}
