//! How much of the server's certificate is checked, as libpq's `sslmode` has it.

use std::sync::Arc;

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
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
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

use crate::{
    error::{Code, Error, Result},
    snapshot::store::remote,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// Trusts the certificates in `root_file`, or else the system's.
pub fn connector(check: Check, root_file: Option<&str>) -> Result<MakeRustlsConnect> {
    let trusted = match (check, root_file) {
        (Check::Nothing, _) => Vec::new(),
        (_, None) => rustls_native_certs::load_native_certs().certs,
        (_, Some(path)) => read_certificates(path)
            .map_err(|cause| Error::new(Code::InvalidArgument, format!("Cannot read sslrootcert {path}: {cause}")))?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let provider = remote::tls_provider();
    let verifier = Verifier { check, trusted, roots, algorithms: provider.signature_verification_algorithms };
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::new(Code::Internal, format!("Cannot set up TLS: {cause}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn read_certificates(path: &str) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let bytes = std::fs::read(path).map_err(pem::Error::Io)?;
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).collect::<Result<_, _>>()?;
    if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) }
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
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
        if self.check != Check::Nothing {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // PostgreSQL's manual has a self-signed certificate serve as its own root, which no chain would accept.
            if !self.trusted.contains(certificate) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.check == Check::IssuerAndName {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // Rustls reads no certificate of version 1, which OpenSSL makes by default. The handshake needs only its key.
        let key = Certificate::from_der(certificate).and_then(|it| it.tbs_certificate.subject_public_key_info.to_der());
        match key {
            Ok(key) => verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms),
            Err(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
