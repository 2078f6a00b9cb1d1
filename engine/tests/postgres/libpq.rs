//! Giving psql and Musher the same address and environment, and comparing how they log in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use musher::store::PostgresStore;
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::support::*;

/// Has the test below only open this address. A test cannot safely change its own environment.
const ADDRESS: &str = "MUSHER_TEST_ADDRESS";

#[test]
#[ignore = "needs a server"]
fn pairs_open_the_same_store_as_a_url() -> Outcome {
    if let Ok(address) = std::env::var(ADDRESS) {
        return Ok(PostgresStore::open(&address).map(drop)?);
    }
    let (schema, url) = (Schema::new(), server());
    let [_, user, password, host, port, database] =
        url.split([':', '/', '@']).filter(|it| !it.is_empty()).collect::<Vec<_>>()[..]
    else {
        panic!("the server's URL has an unexpected form");
    };
    let pairs = format!(
        "host={host} port={port} dbname={database} user={user} password={password} schema={}",
        schema.0
    );
    let engine = one_step(&pairs)?;
    assert_eq!(engine.run(FLOW, "run", 1).wait()?, 2);
    assert_eq!(schema.sql("SELECT id FROM runs"), "run");
    assert!(!fs::exists(&pairs)?);
    assert!(!format!("{engine:?} {:?}", PostgresStore::open(&pairs)?).contains(password));
    Ok(())
}

pub(crate) type Variables<'a> = &'a [(&'a str, &'a str)];

/// `USER DATABASE plain`, `USER DATABASE TLSv1.3` and so on, or what the refusal says.
pub(crate) type Login<T> = Result<T, T>;

/// A server with the user `app`, whose password is `hunter2`, and the databases `app` and `shop`.
pub(crate) struct Comparison {
    pub(crate) cluster: Cluster,
    home: TempDir,
}

impl Comparison {
    pub(crate) fn new() -> Self {
        let cluster = Cluster::start();
        cluster.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hunter2'");
        cluster.sql("CREATE DATABASE app");
        cluster.sql("CREATE DATABASE shop");
        cluster.set("log_connections", "on");
        Self { cluster, home: tempfile::tempdir().unwrap() }
    }

    /// Writes a file in the clients' home folder.
    pub(crate) fn write(&self, file: &str, mode: u32, text: &str) {
        let path = self.home.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, self.expand(text)).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Both must log in as expected, or both be refused, and Musher with these words.
    #[track_caller]
    pub(crate) fn agree(&self, address: &str, variables: Variables<'_>, expected: Login<&str>) {
        let psql = self.psql(address, variables);
        assert_eq!(psql.as_deref().ok(), expected.ok(), "psql at {address}: {psql:?}");
        self.check_musher(address, variables, expected);
    }

    #[track_caller]
    pub(crate) fn check_musher(
        &self,
        address: &str,
        variables: Variables<'_>,
        expected: Login<&str>,
    ) {
        let mut musher =
            self.command(std::env::current_exe().unwrap().to_str().unwrap(), variables);
        musher.args(["--ignored", "--exact", "libpq::pairs_open_the_same_store_as_a_url"]);
        match (self.log_in(musher.env(ADDRESS, self.expand(address))), expected) {
            (Ok(login), Ok(expected)) => assert_eq!(login, expected, "{address}"),
            (Err(said), Err(words)) => {
                assert!(said.contains(words) && !said.contains("hunter"), "{address}: {said}");
            }
            (login, _) => panic!("{address} gave {login:?}, and not {expected:?}"),
        }
    }

    pub(crate) fn psql(&self, address: &str, variables: Variables<'_>) -> Login<String> {
        let mut psql = self.command(&self.cluster.psql, variables);
        self.log_in(psql.args(["-Xw", "-c", "SELECT", "-d", &self.expand(address)]))
    }

    pub(crate) fn psql_version(&self) -> u32 {
        let version = self.cluster.sql(r"\echo :VERSION_NUM");
        version.parse::<u32>().unwrap() / 10_000
    }

    /// What is left unsaid leads to this test's own folder, and never to another server.
    fn command(&self, program: &str, variables: Variables<'_>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.home);
        command.envs(["HOME", "PGHOST", "PGSYSCONFDIR"].map(|name| (name, self.home.path())));
        command.env("PGPORT", &self.cluster.port);
        command.envs(variables.iter().map(|(name, value)| (name, self.expand(value))));
        command
    }

    fn expand(&self, text: &str) -> String {
        text.replace("$PORT", &self.cluster.port).replace("$DIR/", &self.cluster.path(""))
    }

    /// Reads from the server's log how the client logged in.
    fn log_in(&self, client: &mut Command) -> Login<String> {
        let log = || fs::read_to_string(self.cluster.path("log")).unwrap();
        let before = log().len();
        let ran = client.output().unwrap();
        if !ran.status.success() {
            return Err(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into());
        }
        let log = log();
        let (_, login) = log[before..].rsplit_once("connection authorized: ").unwrap();
        let login = login.lines().next().unwrap();
        let field = |name| login.split_once(name)?.1.split([' ', ',']).next();
        let fields = ["user=", "database=", "protocol="].map(|name| field(name).unwrap_or("plain"));
        Ok(fields.join(" "))
    }
}
