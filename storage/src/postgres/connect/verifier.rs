//! Deciding whether the server's certificate will do.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;

#[derive(Debug)]
pub(super) enum Trust {
    /// Traffic is hidden from listeners, but the server is not identified.
    Any,
    /// Roots that sign for anyone, so the host's name is always checked.
    Public(Vec<CertificateDer<'static>>),
    /// Roots that the user chose.
    Private { roots: Vec<CertificateDer<'static>>, checks_name: bool },
}

#[derive(Debug)]
pub(super) struct Verifier {
    trust: Trust,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(trust: Trust, algorithms: WebPkiSupportedAlgorithms) -> Self {
        Self { trust, algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let algorithms = self.algorithms.all;
        let by_web_rules = |roots: &[CertificateDer<'static>], checks_name: bool| {
            // An anchor has no dates, and libpq checks a root's.
            let is_out_of_date = |root: &CertificateDer<'_>| {
                Certificate::parse(root).is_ok_and(|root| root.check_dates(now).is_err())
            };
            let mut anchors = RootCertStore::empty();
            anchors
                .add_parsable_certificates(roots.iter().filter(|it| !is_out_of_date(it)).cloned());
            let leaf = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                &anchors,
                intermediates,
                now,
                algorithms,
            )?;
            if checks_name { verify_server_name(&leaf, host) } else { Ok(()) }
        };
        let by_libpq_rules = |roots: &[CertificateDer<'static>], checks_name: bool| {
            let leaf = Certificate::parse(certificate)?;
            leaf.check_chain(intermediates, roots, now, algorithms)?;
            if checks_name { leaf.check_name(host) } else { Ok(()) }
        };
        match &self.trust {
            Trust::Any => {}
            Trust::Public(roots) => by_web_rules(roots, true)?,
            Trust::Private { roots, checks_name } => by_web_rules(roots, *checks_name)
                .or_else(|_: Error| by_libpq_rules(roots, *checks_name))?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let signer = Certificate::parse(certificate)?;
        let schemes = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| signer.has_signed(*algorithm, message, signed.signature())) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = Certificate::parse(certificate)?.public_key()?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
