//! The client's side of SCRAM (RFC 5802) as Kafka has it: no SASLprep and no channel binding.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::exchange::{Exchange, Mechanism, refused};
use crate::config::{Credentials, ScramMechanism};
use crate::error::{Error, Result};

/// Fewer would let a false broker guess the password cheaply, and more would let it tie up a core.
const ITERATIONS: RangeInclusive<u32> = 4096..=1_000_000;

pub(super) struct ScramLogin {
    hash: ScramMechanism,
    user: Credentials,
    /// What follows the nonce in the first message.
    extensions: &'static str,
}

impl ScramLogin {
    pub fn password(hash: ScramMechanism, user: Credentials) -> Self {
        let extensions = "";
        Self {
            hash,
            user,
            extensions,
        }
    }

    pub fn delegation_token(hash: ScramMechanism, user: Credentials) -> Self {
        let extensions = ",tokenauth=true";
        Self {
            hash,
            user,
            extensions,
        }
    }
}

impl Mechanism for ScramLogin {
    fn log_in(&self, exchange: &mut Exchange<'_, '_>, _: &str) -> Result<()> {
        let Credentials { username, password } = &self.user;
        exchange.sent.add_id(username);
        let mut scram = Scram::new(self.hash, username)?;
        scram.first += self.extensions;
        let challenge = exchange.say(scram.first_message())?;
        let (proof, expected) = scram.answer(&challenge, password.expose())?;
        expected.verify(&exchange.say(proof)?)
    }
}

/// One login, before the broker's challenge.
struct Scram {
    mechanism: ScramMechanism,
    nonce: String,
    /// The first message without its `n,,`.
    first: String,
}

/// What the broker's last message must sign, to show that it knows the password too.
struct Expected {
    server_key: hmac::Key,
    transcript: String,
}

impl Scram {
    fn new(mechanism: ScramMechanism, username: &str) -> Result<Self> {
        let mut nonce = [0; 24];
        rand::fill(&mut nonce).map_err(|_| failed("the system has no source of randomness"))?;
        // Hexadecimal, as brokers have been particular about the characters of a nonce.
        Ok(Self::with_nonce(mechanism, username, hex::encode(nonce)))
    }

    fn with_nonce(mechanism: ScramMechanism, username: &str, nonce: String) -> Self {
        let username = username.replace('=', "=3D").replace(',', "=2C");
        Self {
            mechanism,
            first: format!("n={username},r={nonce}"),
            nonce,
        }
    }

    fn first_message(&self) -> String {
        format!("n,,{}", self.first)
    }

    /// The final message. This stretches the password, which takes milliseconds.
    fn answer(self, challenge: &[u8], password: &str) -> Result<(String, Expected)> {
        let malformed = || failed("the broker's challenge is malformed");
        let challenge = str::from_utf8(challenge).map_err(|_| malformed())?;
        let mut fields = challenge.split(',');
        let mut field = |name| {
            let value = fields.next().and_then(|field| field.strip_prefix(name));
            value.ok_or_else(malformed)
        };
        let nonce = field("r=")?;
        let salt = BASE64.decode(field("s=")?).map_err(|_| malformed())?;
        let iterations: NonZeroU32 = field("i=")?.parse().map_err(|_| malformed())?;
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(failed("the broker's nonce does not extend ours"));
        }
        if !ITERATIONS.contains(&iterations.get()) {
            return Err(failed(&format!(
                "the broker asks for {iterations} iterations, outside {ITERATIONS:?}"
            )));
        }

        let (stretch, mac) = match self.mechanism {
            ScramMechanism::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256),
            ScramMechanism::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512),
        };
        let hash = mac.digest_algorithm();
        let key = |bytes: &[u8]| hmac::Key::new(mac, bytes);
        let mut salted = vec![0; hash.output_len()];
        pbkdf2::derive(stretch, iterations, &salt, password.as_bytes(), &mut salted);
        let client_key = hmac::sign(&key(&salted), b"Client Key");
        let server_key = key(hmac::sign(&key(&salted), b"Server Key").as_ref());
        let stored_key = key(digest::digest(hash, client_key.as_ref()).as_ref());

        let without_proof = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{without_proof}", self.first);
        let signature = hmac::sign(&stored_key, transcript.as_bytes());
        let proof = client_key.as_ref().iter().zip(signature.as_ref());
        let proof: Vec<u8> = proof.map(|(key, signature)| key ^ signature).collect();
        let expected = Expected {
            server_key,
            transcript,
        };
        Ok((
            format!("{without_proof},p={}", BASE64.encode(proof)),
            expected,
        ))
    }
}

impl Expected {
    fn verify(self, last: &[u8]) -> Result<()> {
        let first_field = last.split(|&byte| byte == b',').next().unwrap_or(last);
        if let Some(reason) = first_field.strip_prefix(b"e=") {
            let reason = reason[..reason.len().min(64)].escape_ascii();
            return Err(failed(&format!("the broker answered {reason}")));
        }
        let signature = first_field.strip_prefix(b"v=");
        let signature = signature.and_then(|text| BASE64.decode(text).ok());
        let transcript = self.transcript.as_bytes();
        hmac::verify(&self.server_key, transcript, &signature.unwrap_or_default())
            .map_err(|_| failed("the broker could not prove that it knows the password"))
    }
}

fn failed(cause: &str) -> Error {
    refused(format!("SCRAM authentication failed: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    // The example of RFC 7677, section 3.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const BOTH_NONCES: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
    const PROOF: &str = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    const SIGNATURE: &str = "6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    fn answer(challenge: &str) -> Result<(String, Expected)> {
        let scram = Scram::with_nonce(ScramMechanism::Sha256, "user", NONCE.into());
        assert_eq!(scram.first_message(), format!("n,,n=user,r={NONCE}"));
        scram.answer(challenge.as_bytes(), "pencil")
    }

    #[test]
    fn the_exchange_of_the_rfc() {
        let (last, expected) = answer(&format!("r={BOTH_NONCES},s={SALT},i=4096")).unwrap();
        assert_eq!(last, format!("c=biws,r={BOTH_NONCES},p={PROOF}"));
        expected
            .verify(format!("v={SIGNATURE}").as_bytes())
            .unwrap();
    }

    #[test]
    fn a_broker_that_does_not_know_the_password_is_refused() {
        let wrong = format!("v={PROOF}");
        for (last, cause) in [
            (&*wrong, "could not prove"),
            ("v=", "could not prove"),
            ("", "could not prove"),
            ("e=invalid-proof", "invalid-proof"),
        ] {
            let (_, expected) = answer(&format!("r={BOTH_NONCES},s={SALT},i=4096")).unwrap();
            let error = expected.verify(last.as_bytes()).unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }

    #[test]
    fn a_bad_challenge_gets_no_proof() {
        for (challenge, cause) in [
            (format!("r=other,s={SALT},i=4096"), "nonce"),
            (format!("r={NONCE},s={SALT},i=4096"), "nonce"),
            (
                format!("r={BOTH_NONCES},s={SALT},i=4095"),
                "4095 iterations",
            ),
            (
                format!("r={BOTH_NONCES},s={SALT},i=2000000000"),
                "iterations",
            ),
            (format!("r={BOTH_NONCES},s=?,i=4096"), "malformed"),
            (
                format!("m=new,r={BOTH_NONCES},s={SALT},i=4096"),
                "malformed",
            ),
            (String::new(), "malformed"),
        ] {
            let error = answer(&challenge).map(drop).unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }

    #[test]
    fn names_are_escaped_and_nonces_fresh() {
        let [one, two] = [(); 2].map(|()| Scram::new(ScramMechanism::Sha512, "a=b,c").unwrap());
        assert!(one.first_message().starts_with("n,,n=a=3Db=2Cc,r="));
        assert_ne!(one.nonce, two.nonce);
    }
}
