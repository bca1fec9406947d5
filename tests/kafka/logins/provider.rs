//! An OAuth provider on loopback, over HTTPS. It signs tokens that the broker really checks.
//!
//! A client's secret is [`SECRET`]. Its id says how it is treated: see [`State::answer`].

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;
use std::{fs, thread};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use percent_encoding::percent_decode_str;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use testbed::Workshop;

pub const SECRET: &str = "s3cret+/~:with-signs";

pub struct Provider {
    pub url: String,
    files: Workshop,
    state: Arc<State>,
}

struct State {
    key: EcdsaKeyPair,
    /// The form of each request, by client id.
    requests: Mutex<HashMap<String, Vec<String>>>,
}

impl Provider {
    pub fn start() -> Self {
        let files = Workshop::new(
            "self_signed provider /CN=provider -addext subjectAltName=IP:127.0.0.1,DNS:provider.test
             keytool -importcert -file provider.crt -keystore trust.p12 -storepass changeit",
        );
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|half| URL_SAFE_NO_PAD.encode(half));
        let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "kid": "1", "x": x, "y": y}]});
        fs::write(files.path("keys.json"), keys.to_string()).unwrap();

        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(
            vec![CertificateDer::from_pem_file(files.path("provider.crt")).unwrap()],
            PrivateKeyDer::from_pem_file(files.path("provider.key")).unwrap(),
        );
        let (tls, requests) = (Arc::new(tls.unwrap()), Mutex::default());
        let state = Arc::new(State { key, requests });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}/token", listener.local_addr().unwrap());
        let served = Arc::clone(&state);
        thread::spawn(move || {
            for socket in listener.incoming() {
                let session = ServerConnection::new(Arc::clone(&tls)).unwrap();
                let (stream, state) = (
                    StreamOwned::new(session, socket.unwrap()),
                    Arc::clone(&served),
                );
                // A client that does not trust the certificate hangs up.
                thread::spawn(move || state.serve(BufReader::new(stream)).ok());
            }
        });
        Self { url, files, state }
    }

    pub fn public_keys(&self) -> PathBuf {
        self.files.path("keys.json")
    }

    /// `provider.crt`, or `trust.p12` with the password `changeit`.
    pub fn file(&self, name: &str) -> String {
        self.files.path(name).display().to_string()
    }

    pub fn requests(&self, client: &str) -> Vec<String> {
        let requests = self.state.requests.lock().unwrap();
        requests.get(client).cloned().unwrap_or_default()
    }
}

impl State {
    fn serve(&self, mut stream: BufReader<impl Read + Write>) -> io::Result<()> {
        let lines = stream.by_ref().lines();
        let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        assert_eq!(head[0], "POST /token HTTP/1.1");
        let header = |name| {
            head.iter()
                .find_map(|line| line.strip_prefix(name))
                .unwrap()
        };
        assert_eq!(
            header("Content-Type: "),
            "application/x-www-form-urlencoded"
        );
        let mut form = vec![0; header("Content-Length: ").parse().unwrap()];
        stream.read_exact(&mut form)?;
        let basic =
            String::from_utf8(STANDARD.decode(header("Authorization: Basic ")).unwrap()).unwrap();
        let (client, secret) = basic.split_once(':').unwrap();

        let (status, body) = self.answer(client, secret, String::from_utf8(form).unwrap());
        let body = body.to_string();
        let len = body.len();
        let reply = format!(
            "HTTP/1.1 {status} -\r\nTransfer-Encoding: chunked\r\n\r\n{len:x}\r\n{body}\r\n0\r\n\r\n"
        );
        stream.get_mut().write_all(reply.as_bytes())
    }

    fn answer(&self, client: &str, secret: &str, form: String) -> (u16, Value) {
        let mut requests = self.requests.lock().unwrap();
        let forms = requests.entry(client.to_owned()).or_default();
        forms.push(form);
        let secret = match client {
            "strimzi" => percent_decode_str(&secret.replace('+', " "))
                .decode_utf8_lossy()
                .into(),
            _ => secret.to_owned(),
        };
        let (seconds, audience) = match (client, forms.len()) {
            _ if secret != SECRET => {
                let reason = format!("{secret} is not the secret");
                return (
                    401,
                    json!({"error": "invalid_client", "error_description": reason}),
                );
            }
            ("unsteady", 1 | 3..=6) => return (503, Value::Null),
            ("unsteady", _) => (4, "kafka"),
            ("stranger", _) => (600, "another service"),
            _ => (600, "kafka"),
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let claims = json!({"sub": client, "iss": "provider", "aud": audience, "iat": now, "exp": now + seconds});
        let parts = [json!({"alg": "ES256", "kid": "1"}), claims];
        let signed = parts
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = self
            .key
            .sign(&SystemRandom::new(), signed.as_bytes())
            .unwrap();
        let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        (
            200,
            json!({"access_token": token, "token_type": "Bearer", "expires_in": seconds}),
        )
    }
}
