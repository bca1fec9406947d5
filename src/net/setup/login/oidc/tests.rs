//! Replies that no real provider gives, and time that passes at once. `tests/kafka` has the rest.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::thread;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::http::read_reply;
use super::proxy::Proxy;
use super::*;
use crate::config::{Config, SaslConfig, SecurityProtocol};
use crate::error::Error;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn settings(url: &str) -> OidcConfig {
    let config = Config::builder()
        .bootstrap_servers("127.0.0.1:1")
        .security_protocol(SecurityProtocol::SaslPlaintext)
        .sasl_oidc(url, "app", "hunter2")
        .build();
    match config.unwrap().sasl {
        Some(SaslConfig::Oidc(settings)) => *settings,
        other => panic!("{other:?}"),
    }
}

fn endpoint(port: u16) -> Endpoint {
    let url = format!("http://127.0.0.1:{port}/token?code=k3y%2Fof-the-gateway");
    Endpoint::new(settings(&url), |_| None).unwrap()
}

/// Gives each connection the next of `replies`. Returns its port, and the head of each request.
fn serve(replies: Vec<String>) -> (u16, thread::JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let answer = move |reply: String| {
        let (mut client, _) = listener.accept().unwrap();
        let lines = io::BufReader::new(&client).lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
        write!(client, "HTTP/1.1 {reply}").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        // Closing with a request unread would reset the connection.
        io::copy(&mut client, &mut io::sink()).unwrap();
        head
    };
    (
        port,
        thread::spawn(|| replies.into_iter().map(answer).collect()),
    )
}

fn ask(endpoint: &Endpoint) -> Result<()> {
    endpoint.request(Instant::now() + seconds(60)).map(drop)
}

const GRANTED: &str = "200 OK\r\n\r\n{\"access_token\":\"t\"}";

fn granted(status: u16, body: &str) -> Result<Grant> {
    let reply = format!("HTTP/1.1 {status} Words\r\n\r\n{body}");
    endpoint(1).grant(&read_reply(reply.as_bytes()).unwrap())
}

#[test]
fn a_body_is_the_same_however_it_is_framed() {
    for reply in [
        "HTTP/1.1 200 OK\r\ncontent-LENGTH: 5\r\n\r\nhello, and more",
        "HTTP/1.0 200 OK\n\nhello",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    ] {
        let read = read_reply(reply.as_bytes()).unwrap();
        assert_eq!(
            (read.status, &read.body[..]),
            (200, &b"hello"[..]),
            "{reply}"
        );
    }
}

#[test]
fn a_damaged_or_endless_reply_is_refused() {
    let fault = |start: &str, endless: bool| {
        let rest = io::repeat(b'a').take(if endless { u64::MAX } else { 0 });
        let outcome = read_reply(start.as_bytes().chain(rest));
        outcome.map(drop).unwrap_err().to_string()
    };
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (start, endless, cause) in [
        ("", false, "hung up"),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}",
            false,
            "hung up",
        ),
        (&format!("{chunked}2\r\n{{}}\r\n"), false, "hung up"),
        ("\x15\x03\x03", true, "not answer in HTTP"),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
            false,
            "not answer in HTTP",
        ),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n",
            false,
            "more than 1 MiB",
        ),
        (
            &format!("{chunked}ffffffffffff\r\n"),
            false,
            "more than 1 MiB",
        ),
        ("HTTP/1.1 200 OK\r\nName: ", true, "more than 1 MiB"),
        ("HTTP/1.1 200 OK\r\n\r\n", true, "more than 1 MiB"),
    ] {
        let fault = fault(start, endless);
        assert!(fault.contains(cause), "{start:?}: {fault}");
    }
}

#[test]
fn a_tokens_life_is_the_shorter_of_what_it_and_its_reply_say() {
    let jwt = |life: i64| {
        let expiry = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + life;
        format!(
            "e30.{}.c2ln",
            URL_SAFE_NO_PAD.encode(format!(r#"{{"exp":{expiry}}}"#))
        )
    };
    for (token, rest, hours) in [
        (jwt(7200), "", 2.0),
        (jwt(7200), r#","expires_in":3600"#, 1.0),
        (jwt(3600), r#","expires_in":7200"#, 1.0),
        (jwt(-3600), "", 0.0),
        ("opaque".into(), r#","expires_in":"3600""#, 1.0),
        ("opaque".into(), r#","expires_in":1e300"#, 8760.0),
        ("opaque".into(), r#","expires_in":"NaN""#, 0.0),
    ] {
        let grant = granted(200, &format!(r#"{{"access_token":"{token}"{rest}}}"#)).unwrap();
        assert_eq!(grant.token.value.expose(), token);
        assert_eq!((grant.life.as_secs_f64() / 3600.0).round(), hours, "{rest}");
    }
    let grant = granted(
        200,
        "\u{feff}{\"access_token\":\"\",\"id_token\":\"second\"}",
    );
    assert_eq!(grant.unwrap().token.value.expose(), "second");
}

#[test]
fn a_reply_with_no_token_names_its_cause_and_no_secret() {
    use ErrorKind::{Authentication, Unreachable};
    let echo = r#"{"error":"invalid_client","error_description":"not hunter2"}"#;
    for (status, body, kind, cause) in [
        (
            401,
            echo,
            Authentication,
            "401: invalid_client: not [hidden]; check the client id",
        ),
        (
            401,
            r#"{"errorCode":"invalid_client","errorSummary":"Invalid value for 'client_id'."}"#,
            Authentication,
            "401: invalid_client: Invalid value for 'client_id'.;",
        ),
        (
            403,
            r#"{"error":{"message":"No audience"}}"#,
            Authentication,
            "403: No audience; check",
        ),
        (403, "", Authentication, "oauth.audience"),
        (
            400,
            r#"{"error":"bad /token?code=k3y%2Fof-the-gateway","message":"'k3y/of-the-g...' is old"}"#,
            Authentication,
            "400: bad [hidden]: [hidden] is old;",
        ),
        (
            400,
            r#"{"error":"a","error_description":"b\nc"}"#,
            Authentication,
            "400: a: b c;",
        ),
        (404, "<html>hunter2", Authentication, "404; check its URL"),
        (302, "", Authentication, "redirects"),
        (503, "", Unreachable, "503"),
        (429, "", Unreachable, "429"),
        (
            200,
            r#"{"access_token":"hunter2"#,
            Authentication,
            "other than JSON",
        ),
        (200, &"[".repeat(100_000), Authentication, "other than JSON"),
        (
            200,
            r#"{"token":"hunter2"}"#,
            Authentication,
            "no access_token",
        ),
        (200, r#"["hunter2"]"#, Authentication, "no access_token"),
        (
            200,
            r#"{"access_token":"hunter2\u0001a=b"}"#,
            Authentication,
            "control character",
        ),
    ] {
        let error = granted(status, body).map(drop).unwrap_err();
        let message = error.message();
        assert!(error.kind() == kind && message.contains(cause), "{error:?}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn an_endpoint_that_drips_its_reply_does_not_outlast_the_deadline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = endpoint(listener.local_addr().unwrap().port());
    let server = thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        while client.write_all(b"H").is_ok() {
            thread::sleep(Duration::from_millis(10));
        }
    });
    let error = endpoint
        .request(Instant::now() + seconds(1))
        .map(drop)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(
        error.message().contains("did not answer in time"),
        "{error}"
    );
    server.join().unwrap();
}

#[test]
fn an_endpoint_is_left_alone_for_as_long_as_it_asks() {
    let later = httpdate::fmt_http_date(SystemTime::now() + seconds(86_400));
    let busy = |time: &str| format!("429 Busy\r\nRetry-After: {time}\r\n\r\n");
    for (time, pause) in [("200", "200 s"), (&later, "300 s")] {
        let (port, server) = serve(vec![busy("0"), GRANTED.into(), busy(time)]);
        let endpoint = endpoint(port);
        ask(&endpoint).unwrap_err();
        ask(&endpoint).unwrap();
        let refusal = ask(&endpoint).unwrap_err();
        assert!(
            refusal.kind() == ErrorKind::Unreachable && refusal.message().contains(pause),
            "{refusal}"
        );
        // Nothing listens now, so another request would fail in other words.
        server.join().unwrap();
        assert_eq!(ask(&endpoint), Err(refusal));
    }
}

#[test]
fn proxy_variables_are_read_as_curl_reads_them() {
    let proxy = |url: &str, variables: &str| {
        let get = |name: &str| {
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs
                .into_iter()
                .find(|it| it.0 == name)
                .map(|it| it.1.to_owned())
        };
        Proxy::of(&settings(url), get).map(|proxy| proxy.map(|it| it.address.to_string()))
    };
    let https = "https://idp.corp.test/t";
    for (url, variables, expected) in [
        (
            https,
            "https_proxy=a:1 HTTPS_PROXY=b:2 ALL_PROXY=c:3",
            Some("a:1"),
        ),
        (https, "https_proxy= HTTPS_PROXY=http://b:2/", Some("b:2")),
        (
            https,
            "ALL_PROXY=http://[::1]:3 no_proxy=rp.test",
            Some("[::1]:3"),
        ),
        (https, "http_proxy=a:1", None),
        (
            https,
            "https_proxy=socks5://a:1 NO_PROXY=other,corp.test",
            None,
        ),
        (
            "https://192.0.2.1/t",
            "https_proxy=a:1 no_proxy=192.0.2.0/24",
            None,
        ),
        ("https://localhost/t", "https_proxy=a:1", None),
        ("http://idp.test/t", "https_proxy=a:1 HTTP_PROXY=b:2", None),
    ] {
        assert_eq!(
            proxy(url, variables),
            Ok(expected.map(Into::into)),
            "{variables}"
        );
    }
    for url in [
        "socks5://u:hunter2@a:1",
        "https://u:hunter2@a:1",
        "http://u:hunter2/x@a:1",
        "\"hunter2",
    ] {
        let error = proxy(https, &format!("https_proxy={url}"))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("https_proxy is not") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_proxy_passes_on_a_plain_request_and_its_refusal_is_named() {
    let replies = [GRANTED, "407 Who?\r\n\r\n", "502 Down\r\n\r\n"];
    let (port, server) = serve(replies.map(Into::into).into());
    let through_proxy = |url| {
        let proxy =
            |name: &str| (name == "all_proxy").then(|| format!("u:p%40ss@127.0.0.1:{port}"));
        ask(&Endpoint::new(settings(url), proxy).unwrap())
    };
    through_proxy("http://idp.test/t").unwrap();
    for (kind, cause) in [
        (ErrorKind::Authentication, "407; check the user"),
        (ErrorKind::Unreachable, "502"),
    ] {
        let error = through_proxy("https://idp.test/t").unwrap_err();
        let words = [
            cause,
            &format!("through the proxy 127.0.0.1:{port} (all_proxy)"),
        ];
        assert!(
            error.kind() == kind && words.iter().all(|it| error.message().contains(it)),
            "{error}"
        );
    }
    let heads = server.join().unwrap();
    assert!(heads[0].starts_with(
        "POST http://idp.test/t HTTP/1.1\nHost: idp.test\nProxy-Authorization: Basic dTpwQHNz\n"
    ));
    assert_eq!(
        heads[1],
        "CONNECT idp.test:443 HTTP/1.1\nHost: idp.test:443\nProxy-Authorization: Basic dTpwQHNz"
    );
}

#[test]
fn a_token_is_reused_while_fresh_and_outlasts_its_provider_until_it_expires() {
    let (cache, start) = (Cache::default(), Instant::now());
    let allowed = Cell::new(Duration::ZERO);
    let token_at = |second, reply: Option<&str>| {
        let now = start + seconds(second);
        let request = |deadline| {
            allowed.set(deadline - now);
            let token = reply
                .map(OAuthToken::new)
                .ok_or(Error::new(ErrorKind::Unreachable, "down"))?;
            Ok(Grant {
                token,
                life: seconds(300),
            })
        };
        let token = cache.token(|| now, now + seconds(10), request);
        token.ok().map(|token| token.value.expose().to_owned())
    };
    assert_eq!(token_at(0, Some("first")).unwrap(), "first");
    assert_eq!(allowed.get(), seconds(10));
    assert_eq!(token_at(199, Some("early")).unwrap(), "first");
    assert_eq!(token_at(201, None).unwrap(), "first");
    assert_eq!(allowed.get(), seconds(5));
    assert_eq!(token_at(202, Some("second")).unwrap(), "second");
    cache.forget(&OAuthToken::new("first"));
    assert_eq!(token_at(203, Some("early")).unwrap(), "second");
    cache.forget(&OAuthToken::new("second"));
    assert_eq!(token_at(204, Some("third")).unwrap(), "third");
    assert_eq!(token_at(504, None), None);
}

const PIECES: &[&str] = &[
    "HTTP/1.1 200 OK\r\n",
    "HTTP/1.1 100 \r\n",
    "HTTP/1.1 401 \r\n",
    "Content-Length: ",
    "\r\n",
    "\n",
    "Transfer-Encoding: chunked\r\n",
    "0",
    "1f",
    "18446744073709551615",
    "{\"access_token\":\"",
    "e30.eyJleHAiOjFlOTl9.",
    "\",\"expires_in\":",
    "-1e308",
    "\"}",
    "}",
    "\0",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2048,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_reply_gives_a_token_that_can_be_sent_or_an_error(
        head in prop::collection::vec(prop::sample::select(&PIECES[..10]), 0..5),
        body in prop::collection::vec(prop::sample::select(PIECES), 0..6),
    ) {
        let (head, body) = (head.concat(), body.concat());
        for reply in [format!("{}{head}\r\n{body}", PIECES[0]), format!("{head}{body}")] {
            if let Ok(read) = read_reply(reply.as_bytes()) {
                prop_assert!(read.body.len() <= reply.len());
            }
        }
        if let Ok(grant) = granted(200, &format!("{}{body}\"}}", PIECES[10])) {
            prop_assert_eq!(grant.token.fault(), None);
        }
    }

    #[test]
    fn any_body_survives_chunking(chunks in prop::collection::vec(prop::collection::vec(any::<u8>(), 1..40), 0..6)) {
        let mut reply = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec();
        for chunk in &chunks {
            reply.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        prop_assert!(read_reply(&reply[..]).is_err(), "the last chunk is missing");
        reply.extend(b"0\r\n\r\n");
        prop_assert_eq!(read_reply(&reply[..]).unwrap().body, chunks.concat());
    }
}
