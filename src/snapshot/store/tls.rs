//! Whom the remote stores trust, and how much of a server's certificate they check.

use std::{
    fmt, fs,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme,
    SupportedProtocolVersion,
    client::{
        WantsClientCert,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
    },
    pki_types::{
        CertificateDer, ServerName, UnixTime,
        pem::{self, PemObject},
    },
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
    spki::SubjectPublicKeyInfoOwned,
};

use super::Network;
use crate::error::{Result, error};

pub type Certificates = Vec<CertificateDer<'static>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

pub enum Trust {
    /// Node's own authorities, those in `NODE_EXTRA_CA_CERTS`, the system's, and these.
    AsNode(Network, Certificates),
    Only(Certificates),
}

impl Trust {
    fn certificates(&self) -> Certificates {
        let (network, further) = match self {
            Self::Only(certificates) => return certificates.clone(),
            Self::AsNode(network, further) => (network, further),
        };
        let [file, folder] = ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| network.variable(name));
        let mut found = match (file, folder) {
            (None, None) => rustls_native_certs::load_native_certs().certs,
            _ => std::env::split_paths(folder.unwrap_or_default())
                .flat_map(|folder| rustls_native_certs::load_certs_from_paths(None, Some(&folder)).certs)
                .collect(),
        };
        // Node, too, goes on without a file that it cannot read.
        let files = file.into_iter().chain(network.variable("NODE_EXTRA_CA_CERTS"));
        found.extend(files.flat_map(|path| read_pem(Path::new(path)).unwrap_or_default()));
        found.extend(CertificateDer::pem_slice_iter(network.node_roots.as_bytes()).flatten());
        found.extend(further.iter().cloned());
        found
    }
}

/// Never gives an empty list.
pub fn read_pem<T: PemObject>(path: &Path) -> Result<Vec<T>, pem::Error> {
    let bytes = fs::read(path).map_err(pem::Error::Io)?;
    let found: Vec<_> = T::pem_slice_iter(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).collect::<Result<_, _>>()?;
    if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) }
}

pub fn configure(
    check: Check,
    trust: Trust,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler on every target")]
    let provider = rustls::crypto::ring::default_provider();
    let verifier =
        Verifier { check, trust, loaded: OnceLock::new(), algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(versions);
    let builder = builder.map_err(|cause| error!(Internal, "Cannot set up TLS").caused_by(cause))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)))
}

struct Verifier {
    check: Check,
    trust: Trust,
    /// Reading the system's authorities takes milliseconds, so it waits for the first handshake.
    loaded: OnceLock<(Certificates, RootCertStore)>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// Leaves the environment out.
impl fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.check.fmt(formatter)
    }
}

/// Rustls reads no certificate of version 1, which OpenSSL makes by default. A handshake needs only its key.
fn public_key(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoOwned> {
    Some(Certificate::from_der(certificate).ok()?.tbs_certificate.subject_public_key_info)
}

fn is_current(certificate: &CertificateDer<'_>, now: UnixTime) -> bool {
    Certificate::from_der(certificate).is_ok_and(|parsed| {
        let validity = parsed.tbs_certificate.validity;
        let span = validity.not_before.to_unix_duration()..=validity.not_after.to_unix_duration();
        span.contains(&Duration::from_secs(now.as_secs()))
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let (trusted, roots) = self.loaded.get_or_init(|| {
            let (trusted, mut roots) = (self.trust.certificates(), RootCertStore::empty());
            roots.add_parsable_certificates(trusted.iter().cloned());
            (trusted, roots)
        });
        let parsed = ParsedCertificate::try_from(certificate)?;
        // OpenSSL lets a self-signed certificate serve as its own root, which no chain would accept.
        if !(trusted.contains(certificate) && is_current(certificate, now)) {
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
        }
        if self.check == Check::IssuerAndName {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(key) = public_key(certificate).filter(|_| ParsedCertificate::try_from(certificate).is_err()) else {
            return verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        // Rustls has no function for a bare key under TLS 1.2.
        let kind = key.algorithm.to_der().unwrap_or_default();
        let is_valid = (self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme))
            .flat_map(|(_, algorithms)| *algorithms)
            .filter(|algorithm| kind.ends_with(&algorithm.public_key_alg_id()))
            .any(|it| it.verify_signature(key.subject_public_key.raw_bytes(), message, signed.signature()).is_ok());
        if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match public_key(certificate).and_then(|key| key.to_der().ok()) {
            Some(key) => verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms),
            None => verify_tls13_signature(message, certificate, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
