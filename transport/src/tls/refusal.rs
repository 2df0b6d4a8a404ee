//! Failed handshakes in plain words, the same for TLS and QUIC.

use std::io::{self, ErrorKind};

use rustls::{AlertDescription as Alert, CertificateError, Error};

/// Rewords an error from rustls, and leaves any other alone.
pub(crate) fn explain(error: io::Error) -> io::Error {
    let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>()) else {
        return error;
    };
    match cause {
        Error::AlertReceived(alert) => by_them(*alert),
        Error::InvalidCertificate(fault) => {
            by_us(CertificateError::clone(fault).into(), &cause.to_string())
        }
        Error::NoCertificatesPresented => by_us(Alert::CertificateRequired, ""),
        Error::InvalidMessage(_) => {
            refused("it does not speak TLS; one side has tls:// where the other has tcp://")
        }
        _ => error,
    }
}

/// This side sent `alert`. QUIC keeps nothing else of the error but its text, the `detail`.
pub(crate) fn by_us(alert: Alert, detail: &str) -> io::Error {
    let detail = detail.trim_start_matches("invalid peer certificate: ");
    refused(match alert {
        Alert::UnknownCA | Alert::DecryptError => {
            "its certificate is signed by an unknown CA; give that CA's certificate with --ca"
                .into()
        }
        Alert::CertificateExpired => {
            "its certificate has expired or is not valid yet; check both clocks too".into()
        }
        Alert::CertificateRequired => "it presented no client certificate".into(),
        Alert::UnsupportedCertificate => {
            "its certificate is not for this use; a broker needs a host's, not a client's".into()
        }
        _ if detail.contains("not valid for name") => format!("wrong host name: {detail}"),
        _ => format!("the handshake failed: {detail}"),
    })
}

/// The other side sent `alert`.
pub(crate) fn by_them(alert: Alert) -> io::Error {
    refused(match alert {
        Alert::CertificateRequired => {
            "it requires a client certificate; give one with --cert and --key-file".into()
        }
        Alert::UnknownCA | Alert::DecryptError => {
            "it refused our certificate, which is signed by a CA unknown to it".into()
        }
        Alert::CertificateExpired => {
            "it refused our certificate, which has expired or is not valid yet".into()
        }
        Alert::UnsupportedCertificate => "it refused our certificate as not for this use".into(),
        Alert::BadCertificate => {
            "it refused our certificate, most likely for a wrong host name".into()
        }
        Alert::ProtocolVersion => "it does not speak TLS 1.3".into(),
        _ => format!("it refused the handshake ({alert:?})"),
    })
}

fn refused(reason: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.into())
}
