//! What a verified certificate says of its holder.

use bfsiena_wire::{Text, is_name};
use x509_cert::der::Decode;

#[derive(Clone, Default)]
pub struct Certificate {
    /// Its common name, if that could be a user's or a peer's.
    pub name: Option<Text>,
}

impl Certificate {
    pub fn read(der: &[u8]) -> Self {
        let Ok(certificate) = x509_cert::Certificate::from_der(der) else { return Self::default() };
        let content = certificate.tbs_certificate();
        let name = content.subject().common_name().ok().flatten().map(String::from);
        Self { name: name.filter(|name| is_name(name)).map(Text::from) }
    }
}
