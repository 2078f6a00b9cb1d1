//! TLS works where it works for psql, and refuses what psql refuses.

use std::fs;
use std::process::Command;

use crate::libpq::{Comparison, Login};
use crate::support::*;

const TLS: Login<&str> = Ok("app shop TLSv1.3");
const PLAIN: Login<&str> = Ok("app shop plain");
const WRONG_NAME: Login<&str> = Err("not valid for name");
const UNTRUSTED: Login<&str> = Err("UnknownIssuer");

fn with_certificates() -> Comparison {
    let both = Comparison::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/postgres/certificates.sh");
    output(Command::new(script).current_dir(&both.cluster.folder));
    both.cluster.admit("host all all 127.0.0.1/32 trust");
    both
}

fn serve(both: &Comparison, certificate: &str) {
    let path = |kind| both.cluster.path(&format!("{certificate}.{kind}"));
    both.cluster.sql(&format!("ALTER SYSTEM SET ssl_key_file = '{}'", path("key")));
    both.cluster.set("ssl_cert_file", &path("crt"));
    let log = fs::read_to_string(both.cluster.path("log")).unwrap();
    assert!(!log.contains("SSL configuration was not reloaded"), "{log}");
}

/// The host is `db.test` unless the parameters say otherwise.
fn at(parameters: &str) -> String {
    format!("host=db.test hostaddr=127.0.0.1 user=app dbname=shop {parameters}")
}

#[test]
#[ignore = "needs a server"]
fn the_certificates_that_psql_takes_are_taken() {
    let both = with_certificates();
    for (certificate, root) in [
        ("modern", "root"),
        ("version-1", "root"),
        ("chained", "root"),
        ("self-signed", "self-signed"),
        ("self-signed-1", "self-signed-1"),
    ] {
        serve(&both, certificate);
        for (parameters, expected) in [
            ("", TLS),
            ("sslmode=require host=other.test", TLS),
            ("sslmode=require host=other.test sslrootcert=ROOT", TLS),
            ("sslmode=verify-ca host=other.test sslrootcert=ROOT", TLS),
            ("sslmode=verify-full sslrootcert=ROOT", TLS),
            (
                "sslmode=verify-full host=DB.test sslrootcert=ROOT ssl_max_protocol_version=TLSv1.2",
                Ok("app shop TLSv1.2"),
            ),
            ("sslmode=verify-full host=other.test sslrootcert=ROOT", WRONG_NAME),
            ("sslmode=require sslrootcert=$DIR/false-root.crt", UNTRUSTED),
        ] {
            let parameters = parameters.replace("ROOT", &format!("$DIR/{root}.crt"));
            both.agree(&at(&parameters), &[], expected);
        }
    }
}

#[test]
#[ignore = "needs a server"]
fn the_certificates_that_psql_refuses_are_refused() {
    let both = with_certificates();
    for (certificate, host, expected) in [
        ("modern", "127.0.0.1", TLS),
        ("version-1", "127.0.0.1", WRONG_NAME),
        ("wildcard", "a.db.test", TLS),
        ("wildcard", "a.b.db.test", WRONG_NAME),
        ("wildcard", "db.test", WRONG_NAME),
        ("self-signed", "db.test", UNTRUSTED),
        ("forged", "db.test", UNTRUSTED),
        ("under-leaf", "db.test", UNTRUSTED),
        ("under-version-1", "db.test", UNTRUSTED),
        ("under-no-signing", "db.test", UNTRUSTED),
        ("under-lapsed", "db.test", UNTRUSTED),
        ("too-deep", "db.test", UNTRUSTED),
        ("outside-limit", "db.test", UNTRUSTED),
        ("for-clients", "db.test", Err("InvalidPurpose")),
        ("expired", "db.test", Err("Expired")),
    ] {
        serve(&both, certificate);
        let variables = [("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "$DIR/root.crt")];
        both.agree(
            &at(&format!("host={host} application_name={certificate}")),
            &variables,
            expected,
        );
    }
    serve(&both, "under-lapsed-root");
    both.agree(&at("sslmode=verify-full sslrootcert=$DIR/lapsed-root.crt"), &[], UNTRUSTED);
}

#[test]
#[ignore = "needs a server"]
fn each_mode_falls_back_as_far_as_psql_does() {
    let both = Comparison::new();
    let (barred, no_tls) = (Err("pg_hba.conf"), Err("does not support TLS"));
    for (ssl, rule, expected) in [
        ("on", "host", [PLAIN, PLAIN, TLS, TLS]),
        ("on", "hostssl", [barred, TLS, TLS, TLS]),
        ("on", "hostnossl", [PLAIN, PLAIN, PLAIN, barred]),
        ("off", "host", [PLAIN, PLAIN, PLAIN, no_tls]),
    ] {
        both.cluster.set("ssl", ssl);
        both.cluster.admit(&format!("{rule} all all 127.0.0.1/32 trust"));
        for (mode, expected) in ["disable", "allow", "prefer", "require"].iter().zip(expected) {
            both.agree(&at(&format!("sslmode={mode}")), &[], expected);
        }
    }
    both.agree(&at(""), &[("PGSSLMODE", "verify-full")], no_tls);
    both.agree(&at(""), &[("PGREQUIRESSL", "1")], no_tls);

    both.cluster.set("ssl", "on");
    both.cluster.set("ssl_max_protocol_version", "TLSv1.2");
    both.agree(&at("ssl_min_protocol_version=TLSv1.3"), &[], PLAIN);
    both.agree(&at("ssl_min_protocol_version=TLSv1.3 sslmode=require"), &[], Err("TLS settings"));
}

#[test]
#[ignore = "needs a server"]
fn roots_come_from_the_system_or_the_home_folder() {
    let both = with_certificates();
    let certificate = |name| fs::read_to_string(both.cluster.path(name)).unwrap();
    serve(&both, "modern");
    for (parameters, roots, expected) in [
        ("sslrootcert=system", "$DIR/root.crt", TLS),
        ("sslrootcert=system", "$DIR/self-signed.crt", UNTRUSTED),
        ("sslrootcert=system host=other.test", "$DIR/root.crt", WRONG_NAME),
        ("sslrootcert=system sslmode=require", "$DIR/root.crt", Err("verify-full")),
    ] {
        // It came with libpq 16.
        let check =
            if both.psql_version() < 16 { Comparison::check_musher } else { Comparison::agree };
        check(&both, &at(parameters), &[("SSL_CERT_FILE", roots)], expected);
    }

    // psql wants to be told to use the system's roots.
    let system = [("SSL_CERT_FILE", "$DIR/root.crt")];
    both.check_musher(&at("sslmode=verify-full"), &system, TLS);
    both.check_musher(&at("sslmode=verify-ca host=other.test"), &system, WRONG_NAME);
    // psql goes on unchecked in the first case, and in plain text in the second.
    both.check_musher(&at("sslmode=require sslrootcert=absent"), &[], Err("absent"));
    both.check_musher(&at("sslrootcert=$DIR/false-root.crt"), &[], UNTRUSTED);

    both.write(".postgresql/root.crt", 0o644, &certificate("root.crt"));
    both.agree(&at("sslmode=verify-full"), &[], TLS);
    both.write(".postgresql/root.crt", 0o644, &certificate("false-root.crt"));
    both.agree(&at("sslmode=require"), &[], UNTRUSTED);
}

#[test]
#[ignore = "needs a server"]
fn a_client_certificate_logs_in() {
    let both = with_certificates();
    let text = |name| fs::read_to_string(both.cluster.path(name)).unwrap();
    both.cluster.set("ssl_ca_file", &both.cluster.path("root.crt"));
    both.cluster.admit("hostssl all all 127.0.0.1/32 cert");
    both.write("key", 0o600, &text("client.key"));
    both.write("shared-key", 0o644, &text("client.key"));

    both.agree(&at(""), &[], Err("requires a valid client certificate"));
    both.agree(&at("sslcert=$DIR/client.crt sslkey=key"), &[], TLS);
    both.agree(&at(""), &[("PGSSLCERT", "$DIR/client.crt"), ("PGSSLKEY", "key")], TLS);
    both.agree(&at("sslcert=$DIR/client.crt sslkey=shared-key"), &[], Err("chmod 600"));
    both.agree(&at("sslcert=$DIR/client.crt"), &[], Err("postgresql.key"));

    both.write(".postgresql/postgresql.crt", 0o644, &text("client.crt"));
    both.write(".postgresql/postgresql.key", 0o600, &text("client.key"));
    both.agree(&at(""), &[], TLS);
}
