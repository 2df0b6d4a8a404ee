//! Failed handshakes in plain words, the same for TLS and QUIC.

use std::io::{self, ErrorKind};

use rustls::{AlertDescription as Alert, CertificateError, Error};

/// Completes "its certificate is" and the like.
pub(super) const VERSION_1: &str = "of X.509 version 1, and version 3 is needed; have it signed \
    again with extensions such as subjectAltName, or make one with `bfsiena cert`";
const BOTH_USES: &str = "a broker's needs `extendedKeyUsage = serverAuth, clientAuth`";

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
        Alert::UnsupportedCertificate if detail.contains("usage for client authentication") => {
            format!("its certificate is not for this use: to dial it needs clientAuth; {BOTH_USES}")
        }
        Alert::UnsupportedCertificate => {
            format!(
                "its certificate is not for this use: to listen it needs serverAuth; {BOTH_USES}"
            )
        }
        Alert::CertificateUnknown => in_plain_words(detail),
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
        Alert::UnsupportedCertificate => format!(
            "it refused our certificate as not for this use: to dial it needs clientAuth, and to \
             listen serverAuth; {BOTH_USES}"
        ),
        Alert::CertificateUnknown => {
            "it refused our certificate, perhaps as a CA's own or of X.509 version 1".into()
        }
        Alert::BadCertificate => {
            "it refused our certificate, most likely for a wrong host name".into()
        }
        Alert::ProtocolVersion => "it does not speak TLS 1.3".into(),
        _ => format!("it refused the handshake ({alert:?})"),
    })
}

/// Rewords a message that ends in a fault of a certificate for which rustls has only a name, as in
/// `Other(OtherError(UnsupportedCertVersion))`. Any other message stays as it is.
pub fn in_plain_words(message: &str) -> String {
    let Some((before, rule)) = message.split_once("Other(OtherError(") else {
        return message.into();
    };
    let before = before.trim_end_matches("invalid peer certificate: ");
    let fault = match rule.split(')').next().unwrap_or_default() {
        rule if is_version_1(rule) => format!("is {VERSION_1}"),
        "CaUsedAsEndEntity" => "is a CA's own; sign another with that CA, and present that".into(),
        rule => format!("breaks a rule of X.509 ({rule}); have it issued again"),
    };
    format!("{before}its certificate {fault}")
}

/// rustls passes this fault on only as the name that its verifier has for it.
pub(super) fn is_version_1(detail: &str) -> bool {
    detail.contains("UnsupportedCertVersion")
}

fn refused(reason: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fault_without_words_is_reworded() {
        let said = in_plain_words(
            "IO: invalid peer certificate: Other(OtherError(UnsupportedCertVersion))",
        );
        assert!(said.starts_with("IO: its certificate is of X.509 version 1"), "{said}");
        assert_eq!(in_plain_words("connection refused"), "connection refused");
    }
}
