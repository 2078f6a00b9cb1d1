//! Encrypting connections, with the meanings that libpq gives to its `ssl…` parameters.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Parameters, describe};
use super::verifier::{Trust, Verifier};

/// A value of `sslmode`, from the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(super) struct Tls {
    pub(super) mode: Mode,
    roots: Roots,
    /// Where the client's certificate and its key would be.
    identity: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

/// Who may have signed the server's certificate.
enum Roots {
    Any,
    System,
    File(PathBuf),
}

impl Tls {
    pub(super) fn new(parameters: &Parameters) -> Result<Self, String> {
        let mode = mode(parameters)?;
        let certificate = parameters.file("sslcert", ".postgresql/postgresql.crt");
        let key = parameters.file("sslkey", ".postgresql/postgresql.key");
        let is_sent = parameters.choice("sslcertmode", &[("disable", false), ("allow", true)])?;
        Ok(Self {
            mode,
            roots: roots(parameters, mode)?,
            identity: certificate.zip(key).filter(|_| is_sent != Some(false)),
            versions: versions(parameters)?,
            sends_name: parameters.get("sslsni") != Some("0"),
        })
    }

    pub(super) fn checks_server(&self) -> bool {
        !matches!(self.roots, Roots::Any)
    }

    /// Reads the files afresh, so that a renewed certificate needs no restart.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "the other provider is a large C library to build")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier::new(self.trust()?, provider.signature_verification_algorithms);
        let identity = self.identity(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(|cause| cause.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn trust(&self) -> Result<Trust, String> {
        Ok(match &self.roots {
            Roots::Any => Trust::Any,
            Roots::System => Trust::Public(rustls_native_certs::load_native_certs().certs),
            Roots::File(path) => Trust::Private {
                roots: read_certificates("sslrootcert", path)?,
                checks_name: self.mode == Mode::VerifyFull,
            },
        })
    }

    fn identity(&self, provider: &CryptoProvider) -> Result<Option<SingleCertAndKey>, String> {
        let files = self.identity.as_ref().filter(|(certificate, _)| certificate.exists());
        let Some((certificate, path)) = files else { return Ok(None) };
        let chain = read_certificates("sslcert", certificate)?;
        let bad_key = |cause: &dyn Display| unusable("sslkey", path, cause);
        #[cfg(unix)]
        check_private(path).map_err(|cause| bad_key(&cause))?;
        // The reader's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_file(path)
            .map_err(|_| bad_key(&"it must be a readable key in PEM, with no passphrase"))?;
        let key = provider.key_provider.load_private_key(key).map_err(|cause| bad_key(&cause))?;
        // The usual constructor parses the certificate, and refuses one of version 1.
        Ok(Some(CertifiedKey::new(chain, key).into()))
    }
}

fn mode(parameters: &Parameters) -> Result<Mode, String> {
    let choices = [
        ("disable", Mode::Disable),
        ("allow", Mode::Allow),
        ("prefer", Mode::Prefer),
        ("require", Mode::Require),
        ("verify-ca", Mode::VerifyCa),
        ("verify-full", Mode::VerifyFull),
    ];
    let uses_system_roots = parameters.get("sslrootcert") == Some("system");
    match parameters.choice("sslmode", &choices)? {
        None | Some(Mode::VerifyFull) if uses_system_roots => Ok(Mode::VerifyFull),
        Some(_) if uses_system_roots => {
            Err("anyone can get a certificate from `sslrootcert=system`, so it needs \
                 `sslmode=verify-full`"
                .into())
        }
        None if parameters.get("requiressl") == Some("1") => Ok(Mode::Require),
        mode => Ok(mode.unwrap_or(Mode::Prefer)),
    }
}

fn roots(parameters: &Parameters, mode: Mode) -> Result<Roots, String> {
    let in_home = |path| parameters.in_home(path).filter(|file| file.exists());
    let roots = match (parameters.get("sslrootcert"), in_home(".postgresql/root.crt")) {
        _ if mode == Mode::Disable => Roots::Any,
        (Some("system"), _) => Roots::System,
        (Some(named), _) => Roots::File(named.into()),
        // Under a weaker mode, libpq answers a failed check with plain text, which is worse.
        (None, Some(usual)) if mode >= Mode::Require => Roots::File(usual),
        (None, _) if mode >= Mode::VerifyCa => Roots::System,
        (None, _) => Roots::Any,
    };
    let has_revocations = parameters.get("sslcrl").or(parameters.get("sslcrldir")).is_some()
        || in_home(".postgresql/root.crl").is_some();
    if has_revocations && !matches!(roots, Roots::Any) {
        return Err("revocation lists are not supported, so do without `sslcrl`, `sslcrldir`, \
                    their variables and ~/.postgresql/root.crl"
            .into());
    }
    Ok(roots)
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = parameters.choice("ssl_min_protocol_version", &minors)?.unwrap_or(2);
    let most = parameters.choice("ssl_max_protocol_version", &minors)?.unwrap_or(3);
    let mut versions = vec![(3, &TLS13), (2, &TLS12)];
    versions.retain(|(minor, _)| (least..=most).contains(minor));
    if versions.is_empty() {
        return Err(format!("{} is too low", describe("ssl_max_protocol_version")));
    }
    Ok(versions.into_iter().map(|(_, version)| version).collect())
}

fn read_certificates(name: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Err(rustls::pki_types::pem::Error::Io(cause)) => Err(unusable(name, path, &cause)),
        _ => Err(unusable(name, path, &"it must hold certificates in PEM")),
    }
}

/// As in libpq, root may share a key with a group.
#[cfg(unix)]
fn check_private(key: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    let file = key.metadata()?;
    let forbidden = if file.uid() == 0 { 0o037 } else { 0o077 };
    if file.mode() & forbidden != 0 {
        return Err(std::io::Error::other("others have access to it, so `chmod 600` it"));
    }
    Ok(())
}

fn unusable(name: &str, path: &Path, cause: &dyn Display) -> String {
    format!("{} is {}: {cause}", describe(name), path.display())
}
