//! Certificates and keys, read and checked.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::refusal::{VERSION_1, is_version_1};
use super::settings::{Tls, TlsError};

/// What [`Tls`] settings name, in memory. Clones share it, and so follow a replacement.
#[derive(Clone, Debug, Default)]
pub struct Credentials(Arc<RwLock<Loaded>>);

#[derive(Clone, Debug, Default)]
struct Loaded {
    is_certificate_optional: bool,
    trusted: Option<Arc<RootCertStore>>,
    identity: Option<Arc<SingleCertAndKey>>,
}

impl Credentials {
    /// Reads the files, and checks that they fit together.
    pub fn load(tls: &Tls) -> Result<Self, TlsError> {
        let identity = match (&tls.cert, &tls.key_file) {
            (Some(cert), Some(key)) => Some(Arc::new(read_identity(cert, key)?.into())),
            (Some(cert), None) => return Err(TlsError::in_file(cert, "its key file is not given")),
            (None, Some(key)) => {
                return Err(TlsError::in_file(key, "its certificate is not given"));
            }
            (None, None) => None,
        };
        let trusted = tls.ca.as_deref().map(read_roots).transpose()?.map(Arc::new);
        Ok(Self(Arc::new(RwLock::new(Loaded {
            trusted,
            identity,
            is_certificate_optional: false,
        }))))
    }

    /// Has listeners take connections without a certificate, whose clients have other credentials.
    pub fn make_certificate_optional(&self) {
        self.0.write().is_certificate_optional = true;
    }

    /// New connections use these from now on.
    pub fn replace(&self, new: &Self) {
        let new = new.0.read().clone();
        *self.0.write() = new;
    }

    pub(crate) fn dialling(&self) -> io::Result<ClientConfig> {
        let Loaded { trusted, identity, .. } = self.0.read().clone();
        let builder = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_root_certificates(trusted.unwrap_or_else(system_roots));
        Ok(match identity {
            Some(identity) => builder.with_client_cert_resolver(identity),
            None => builder.with_no_client_auth(),
        })
    }

    pub(crate) fn listening(&self) -> io::Result<ServerConfig> {
        let missing = || io::Error::other("it needs a certificate and its key");
        let Loaded { trusted, identity, is_certificate_optional } = self.0.read().clone();
        let identity = identity.ok_or_else(missing)?;
        let verifier = match trusted {
            Some(roots) => {
                let mut builder = WebPkiClientVerifier::builder_with_provider(roots, provider());
                if is_certificate_optional {
                    builder = builder.allow_unauthenticated();
                }
                builder.build().map_err(io::Error::other)?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(identity);
        // A resumed session would skip the check of a certificate that has since expired.
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

/// Several times a system's whole bundle. A path such as `/dev/zero` must not be read for ever.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Named each time: an application that links a second provider leaves rustls without a default.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(super) fn read_roots(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        roots.add(certificate).map_err(|_| TlsError::in_file(path, "a certificate is damaged"))?;
    }
    Ok(roots)
}

fn system_roots() -> Arc<RootCertStore> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    let read = || {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(roots)
    };
    ROOTS.get_or_init(read).clone()
}

fn read_identity(cert: &Path, key_file: &Path) -> Result<CertifiedKey, TlsError> {
    let chain = read_certificates(cert)?;
    let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| {
        TlsError::in_file(key_file, "expected a private key in PEM form, without a passphrase")
    })?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => TlsError::in_file(
            key_file,
            format_args!("the key does not match the certificate in {}", cert.display()),
        ),
        rustls::Error::InvalidCertificate(fault) if is_version_1(&fault.to_string()) => {
            TlsError::in_file(cert, format_args!("the certificate is {VERSION_1}"))
        }
        rustls::Error::InvalidCertificate(_) => {
            TlsError::in_file(cert, "the certificate is damaged")
        }
        _ => TlsError::in_file(key_file, "the key is not RSA, ECDSA (P-256, P-384) or Ed25519"),
    })
}

/// At least one, in PEM form.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    certificates.ok().filter(|certificates| !certificates.is_empty()).ok_or_else(|| {
        TlsError::in_file(path, "expected a certificate in PEM form (-----BEGIN CERTIFICATE-----)")
    })
}

/// A file of certificates or a key, unless it is too large to be one.
pub fn read(path: &Path) -> Result<Vec<u8>, TlsError> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(len) if len as u64 > MAX_FILE_BYTES => Err(TlsError::in_file(path, "it is over 4 MiB")),
        Ok(_) => Ok(bytes),
        Err(error) => Err(TlsError::in_file(path, error)),
    }
}
