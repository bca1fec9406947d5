//! Logins that a real broker cannot be made to get wrong.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use parking_lot::Mutex;

use super::peer::{Peer, serve};
use super::*;
use crate::config::{OAuthToken, ScramMechanism, SecurityProtocol};

fn settings() -> ConfigBuilder {
    Config::builder().security_protocol(SecurityProtocol::SaslPlaintext)
}

impl Peer {
    fn accept_mechanism(&mut self) {
        self.greet();
        self.answer::<SaslHandshakeRequest>(|_, version| (Default::default(), version));
    }

    fn authenticate(&mut self, reply: impl FnOnce(&str) -> SaslAuthenticateResponse) {
        self.answer::<SaslAuthenticateRequest>(|request, version| {
            (reply(str::from_utf8(&request.auth_bytes).unwrap()), version)
        });
    }
}

#[test]
fn a_session_is_renewed_well_before_it_ends() {
    for lifetime_ms in [1_000_000, i64::MAX] {
        let (port, server) = serve(1, move |_, mut peer| {
            peer.accept_mechanism();
            peer.authenticate(|message| {
                assert_eq!(message, "n,,\x01auth=Bearer t0ken\x01pool=blue\x01\x01");
                SaslAuthenticateResponse::default().with_session_lifetime_ms(lifetime_ms)
            });
        });
        let token = || Ok(OAuthToken::new("t0ken").extension("pool", "blue"));
        let started = Instant::now();
        let event = Client::new(settings().sasl_oauthbearer(token))
            .dial(port, PATIENCE)
            .event();
        let Event::Connected {
            renew_at: Some(renew_at),
            ..
        } = event
        else {
            panic!("{event:?}");
        };
        let renew_after_ms = (renew_at - started).as_millis() as i64;
        assert!((750_000..lifetime_ms / 100 * 92).contains(&renew_after_ms));
        server.join().unwrap();
    }
}

#[test]
fn a_mechanism_that_is_not_offered_lists_those_that_are() {
    let (port, server) = serve(1, |_, mut peer| {
        peer.greet();
        let refusal = SaslHandshakeResponse::default()
            .with_error_code(33)
            .with_mechanisms(vec!["SCRAM-SHA-512".into(), "GSSAPI".into()]);
        peer.answer::<SaslHandshakeRequest>(|_, version| (refusal, version));
        assert_eq!(peer.until_closed(), b"", "the password is not sent");
    });
    Client::new(settings().sasl_plain("ann", "pw"))
        .dial(port, PATIENCE)
        .fails_with(
            ErrorKind::Authentication,
            "PLAIN, only SCRAM-SHA-512, GSSAPI",
        );
    server.join().unwrap();
}

#[test]
fn a_password_that_the_broker_echoes_is_hidden() {
    const STOCK: &str = "Authentication failed: Invalid username or password";
    for (user, password, reply, shown) in [
        (
            "ann",
            "correct horse",
            "bad login\nECHO",
            "bad login  ann [hidden]",
        ),
        ("ann", "pw", "no upward ECHO", "no upward  ann [hidden]"),
        (
            "x7Gq2LmZ9fKd",
            "ann",
            "swapped ECHO",
            "swapped  [hidden] [hidden]",
        ),
        ("ann", "correct-horse", "not correct-ho...", "not [hidden]"),
        ("ann", "password", STOCK, STOCK),
    ] {
        let (port, server) = serve(1, move |_, mut peer| {
            peer.accept_mechanism();
            peer.authenticate(|message| {
                SaslAuthenticateResponse::default()
                    .with_error_code(58)
                    .with_error_message(Some(reply.replace("ECHO", message).into()))
            });
        });
        Client::new(settings().sasl_plain(user, password))
            .dial(port, PATIENCE)
            .fails_with(ErrorKind::Authentication, shown);
        server.join().unwrap();
    }
}

#[test]
fn a_scram_server_that_accepts_anything_is_refused() {
    let (port, server) = serve(1, |_, mut peer| {
        peer.accept_mechanism();
        peer.authenticate(|first| {
            let nonce = first.strip_prefix("n,,n=ann,r=").unwrap();
            let challenge = format!("r={nonce}more,s=c2FsdA==,i=4096");
            SaslAuthenticateResponse::default().with_auth_bytes(challenge.into())
        });
        peer.authenticate(|_| SaslAuthenticateResponse::default());
    });
    Client::new(settings().sasl_scram(ScramMechanism::Sha256, "ann", "pw"))
        .dial(port, PATIENCE)
        .fails_with(ErrorKind::Authentication, "could not prove");
    server.join().unwrap();
}

#[test]
fn a_failing_token_callback_is_an_outage_only_once_tokens_have_worked() {
    let (port, server) = serve(4, |index, mut peer| {
        peer.accept_mechanism();
        if index == 2 {
            peer.authenticate(|_| SaslAuthenticateResponse::default());
        }
        peer.until_closed();
    });
    let calls = AtomicUsize::new(0);
    let token = move || match calls.fetch_add(1, Ordering::Relaxed) {
        0 => panic!("a bug in the callback"),
        2 => Ok(OAuthToken::new("t0ken")),
        _ => Err("the provider is down".into()),
    };
    let mut client = Client::new(settings().sasl_oauthbearer(token));
    client
        .dial(port, PATIENCE)
        .fails_with(ErrorKind::Authentication, "panicked");
    client
        .dial(port, PATIENCE)
        .fails_with(ErrorKind::Authentication, "provider is down");
    assert!(matches!(
        client.dial(port, PATIENCE).event(),
        Event::Connected { .. }
    ));
    client.close();
    client
        .dial(port, PATIENCE)
        .fails_with(ErrorKind::Unreachable, "provider is down");
    server.join().unwrap();
}

#[test]
fn a_token_callback_that_hangs_times_out_and_is_not_piled_upon() {
    let (kept, connections) = mpsc::channel();
    let (port, server) = serve(2, move |_, mut peer| {
        peer.accept_mechanism();
        kept.send(peer).unwrap();
    });
    let (gate, calls) = (Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
    let shut = gate.lock();
    let token = {
        let (gate, calls) = (Arc::clone(&gate), Arc::clone(&calls));
        move || {
            calls.fetch_add(1, Ordering::Relaxed);
            drop(gate.lock());
            Ok(OAuthToken::new("late"))
        }
    };
    let mut client = Client::new(settings().sasl_oauthbearer(token));
    for _ in 0..2 {
        client
            .dial(port, Duration::from_secs(1))
            .fails_with(ErrorKind::TimedOut, "token callback");
    }
    assert_eq!(calls.load(Ordering::Relaxed), 1);
    drop(shut);
    server.join().unwrap();
    for mut peer in connections {
        assert_eq!(
            peer.until_closed(),
            b"",
            "a token for a dead attempt is not sent"
        );
    }
}
