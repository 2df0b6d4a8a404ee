//! The symmetric signatures of Standard Webhooks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::hmac;

/// The least that the specification allows.
const MIN_KEY_BYTES: usize = 24;
const EXPECTED: &str = "`signing_secret`: expected `whsec_` and at least 24 bytes in base64";

pub struct Signer(Vec<hmac::Key>);

impl Signer {
    pub fn new(secret: &str) -> Result<Self, &'static str> {
        let key = |text: &str| {
            let bytes = STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok()?;
            (bytes.len() >= MIN_KEY_BYTES).then(|| hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let keys: Option<Vec<_>> = secret.split_whitespace().map(key).collect();
        keys.filter(|keys| !keys.is_empty()).map(Self).ok_or(EXPECTED)
    }

    /// The value of `webhook-signature`, with one signature for each key.
    pub fn sign(&self, id: &str, time_secs: u64, body: &[u8]) -> String {
        let content = [format!("{id}.{time_secs}.").as_bytes(), body].concat();
        let sign = |key| format!("v1,{}", STANDARD.encode(hmac::sign(key, &content)));
        Vec::from_iter(self.0.iter().map(sign)).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are the test vector that the Standard Webhooks project publishes.
    #[test]
    fn it_agrees_with_the_reference_libraries() {
        let secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
        let expected = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
        let sign = |secret: &str| {
            let body = br#"{"test": 2432232314}"#;
            Signer::new(secret).map(|it| it.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body))
        };
        assert_eq!(sign(secret).unwrap(), expected);
        assert_eq!(sign(&format!("{secret}\n{secret}")).unwrap(), format!("{expected} {expected}"));
        for unfit in ["", "whsec_c2hvcnQ=", "not base64!"] {
            assert_eq!(sign(unfit), Err(EXPECTED));
        }
    }
}
