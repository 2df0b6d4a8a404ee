//! Keeps credentials off networks that others can read.

use bfsiena_model::ast::abridge;
use bfsiena_transport::Address;

/// The key with which a node lifts the rule.
pub const KEY: &str = "allow_cleartext";

/// Judges a host that is to get a credential without TLS. `cure` says how to turn TLS on.
pub fn check(host: &str, cure: &str) -> Result<(), String> {
    let bare = host.trim_matches(['[', ']']);
    let address = if bare.contains(':') { format!("[{bare}]:1") } else { format!("{bare}:1") };
    if address.parse::<Address>().is_ok_and(|address| address.is_loopback()) {
        return Ok(());
    }
    Err(format!(
        "a credential would go to `{}` in the clear; {cure}, or `{KEY} = true` on a network that \
         you trust",
        abridge(host)
    ))
}
