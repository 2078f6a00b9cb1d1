//! Checking the certificates that libpq takes and the web's rules do not.
//!
//! PostgreSQL's manual makes them so: of version 1, or their own authority, or with the host in
//! their common name alone. A chain that has a constraint which is not checked here is refused.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{self, Decode, Encode, Reader, SliceReader};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName,
};
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_cert::{TbsCertificate, Version};

/// Bounds the work that a server can ask for.
const INTERMEDIATES_MAX: usize = 8;

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

pub(super) struct Certificate<'a> {
    /// The bytes that the issuer signed.
    signed: &'a [u8],
    fields: TbsCertificate,
    signature: Vec<u8>,
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(bytes: &'a CertificateDer<'_>) -> Result<Self, CertificateError> {
        let parse = || {
            let whole = x509_cert::Certificate::from_der(bytes)?;
            let signed = SliceReader::new(AnyRef::from_der(bytes)?.value())?.tlv_bytes()?;
            let signature = whole.signature.raw_bytes().into();
            Ok(Self { signed, fields: whole.tbs_certificate, signature })
        };
        parse().map_err(malformed)
    }

    pub(super) fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
        self.fields.subject_public_key_info.to_der().map(Into::into).map_err(malformed)
    }

    pub(super) fn has_signed(
        &self,
        algorithm: &dyn SignatureVerificationAlgorithm,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let key = &self.fields.subject_public_key_info;
        let bits = key.subject_public_key.raw_bytes();
        is_algorithm(&key.algorithm, &algorithm.public_key_alg_id())
            && algorithm.verify_signature(bits, message, signature).is_ok()
    }

    /// Follows its issuers until one is a root. It may be a root itself.
    pub(super) fn check_chain(
        &self,
        intermediates: &[CertificateDer<'_>],
        roots: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> Result<(), CertificateError> {
        let roots: Vec<_> = roots.iter().flat_map(Certificate::parse).collect();
        let intermediates = intermediates.iter().take(INTERMEDIATES_MAX);
        let intermediates: Vec<_> = intermediates.flat_map(Certificate::parse).collect();
        let is_root = |it: &Certificate<'_>| roots.iter().any(|root| root.signed == it.signed);

        self.check_usable(now)?;
        if is_root(self) {
            return Ok(());
        }
        let mut subject = self;
        for depth in 0..=INTERMEDIATES_MAX {
            let is_issuer = |it: &&Certificate<'_>| {
                it.has_issued(subject, algorithms)
                    && it.may_issue(depth, is_root(it)) == Ok(true)
                    && it.check_usable(now).is_ok()
            };
            match roots.iter().chain(&intermediates).find(is_issuer) {
                Some(issuer) if is_root(issuer) => return Ok(()),
                Some(issuer) => subject = issuer,
                None => break,
            }
        }
        Err(CertificateError::UnknownIssuer)
    }

    /// The common name counts only if no alternative name is of the host's kind.
    pub(super) fn check_name(&self, host: &ServerName<'_>) -> Result<(), CertificateError> {
        let (mut names, mut ips) = (Vec::new(), Vec::new());
        let alternatives = self.extension::<SubjectAltName>()?.map_or(Vec::new(), |it| it.0);
        for alternative in alternatives {
            match alternative {
                GeneralName::DnsName(name) => names.push(name.to_string()),
                GeneralName::IpAddress(octets) => ips.extend(ip_address(octets.as_bytes())),
                _ => {}
            }
        }
        let has_hosts_kind = match host {
            ServerName::IpAddress(_) => !ips.is_empty(),
            _ => !names.is_empty(),
        };
        if !has_hosts_kind {
            names.extend(self.common_name());
        }
        let text = host.to_str();
        let has_ip = text.parse().is_ok_and(|ip| ips.contains(&ip));
        if has_ip || names.iter().any(|name| name_matches(name, &text)) {
            return Ok(());
        }
        names.extend(ips.iter().map(IpAddr::to_string));
        Err(CertificateError::NotValidForNameContext {
            expected: host.to_owned(),
            presented: names,
        })
    }

    fn common_name(&self) -> Option<String> {
        let mut attributes = self.fields.subject.0.iter().flat_map(|part| part.0.iter());
        let name = attributes.find(|attribute| attribute.oid == COMMON_NAME)?;
        String::from_utf8(name.value.value().into()).ok()
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = &self.fields.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    /// What holds for every certificate of a chain.
    fn check_usable(&self, now: UnixTime) -> Result<(), CertificateError> {
        self.check_dates(now)?;
        let understood =
            [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        for extension in self.fields.extensions.iter().flatten() {
            let binds = extension.critical || extension.extn_id == NameConstraints::OID;
            if binds && !understood.contains(&extension.extn_id) {
                return Err(CertificateError::UnhandledCriticalExtension);
            }
        }
        match self.extension::<ExtendedKeyUsage>()? {
            Some(uses) if !uses.0.contains(&ID_KP_SERVER_AUTH) => {
                Err(CertificateError::InvalidPurpose)
            }
            _ => Ok(()),
        }
    }

    /// Whether it is an authority, which may have `depth` others between it and the server.
    fn may_issue(&self, depth: usize, is_root: bool) -> Result<bool, CertificateError> {
        if self.extension::<KeyUsage>()?.is_some_and(|usage| !usage.key_cert_sign()) {
            return Ok(false);
        }
        Ok(match self.extension::<BasicConstraints>()? {
            Some(BasicConstraints { ca, path_len_constraint: most }) => {
                ca && most.is_none_or(|most| depth <= most.into())
            }
            // Version 1 has no way to say so.
            None => {
                let is_self_issued = self.fields.subject == self.fields.issuer;
                is_root && is_self_issued && self.fields.version == Version::V1
            }
        })
    }

    fn has_issued(&self, other: &Certificate<'_>, algorithms: Algorithms<'_>) -> bool {
        self.fields.subject == other.fields.issuer
            && algorithms.iter().any(|algorithm| {
                is_algorithm(&other.fields.signature, &algorithm.signature_alg_id())
                    && self.has_signed(*algorithm, other.signed, &other.signature)
            })
    }

    fn extension<T>(&self) -> Result<Option<T>, CertificateError>
    where
        T: for<'b> Decode<'b> + AssociatedOid,
    {
        Ok(self.fields.get().map_err(malformed)?.map(|(_is_critical, extension)| extension))
    }
}

/// rustls names an algorithm by the contents of its DER sequence.
fn is_algorithm(named: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    der::Any::encode_from(named).is_ok_and(|sequence| sequence.value() == contents)
}

/// A leading `*` stands for one label.
fn name_matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, hosts_domain))) => domain.eq_ignore_ascii_case(hosts_domain),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}

fn malformed(_: der::Error) -> CertificateError {
    CertificateError::BadEncoding
}
