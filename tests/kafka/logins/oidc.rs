use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use super::provider::SECRET;
use super::*;

fn java(client: &str, secret: &str, trust: &str) -> String {
    format!(
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={}
         sasl.login.callback.handler.class={SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler
         sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required \\
           clientId=\"{client}\" clientSecret=\"{secret}\" scope=\"api://kafka/.default write\" \\
           extension_logicalCluster=\"one\" {trust};",
        SERVERS.provider.url
    )
}

fn trust() -> String {
    let store = SERVERS.provider.file("trust.p12");
    format!("ssl.truststore.location={store:?} ssl.truststore.password=\"changeit\"")
}

#[test]
fn each_clients_settings_log_in_with_one_request() {
    let (provider, url) = (&SERVERS.provider, &SERVERS.provider.url);
    let certificate = provider.file("provider.crt");
    let librdkafka = format!(
        "sasl.mechanisms=OAUTHBEARER\nsasl.oauthbearer.method=oidc\nhttps.ca.location={certificate}
         sasl.oauthbearer.client.id=librdkafka\nsasl.oauthbearer.client.secret={SECRET}
         sasl.oauthbearer.token.endpoint.url={url}\nsasl.oauthbearer.extensions=a=1,b=2"
    );
    let strimzi = format!(
        "sasl.mechanism=OAUTHBEARER
         sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler
         sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required oauth.client.id=\"strimzi\" \\
           oauth.client.secret=\"{SECRET}\" oauth.token.endpoint.uri=\"{url}\" oauth.audience=\"a&b\" \\
           oauth.ssl.truststore.location={certificate:?} oauth.ssl.truststore.type=\"PEM\";"
    );
    for (client, settings, form) in [
        (
            "java",
            java("java", SECRET, &trust()),
            "&scope=api://kafka/.default%20write",
        ),
        ("librdkafka", librdkafka, ""),
        ("strimzi", strimzi, "&audience=a%26b"),
    ] {
        let log = User::of("oidc", &settings).sends(&[]).stderr;
        assert!(!log.contains(SECRET) && !log.contains("eyJ"), "{log}");
        assert_eq!(
            provider.requests(client),
            [format!("grant_type=client_credentials{form}")]
        );
    }
}

#[test]
fn each_mistake_is_named_at_once() {
    for (settings, words) in [
        (
            java("mistaken", "hunter2", &trust()),
            ["status 401: invalid_client", "check the client id"],
        ),
        (
            java("stranger", SECRET, &trust()),
            ["the broker says", "invalid_token"],
        ),
    ] {
        let log = User::of("oidc", &settings).is_refused(&[], &words).stderr;
        assert!(!log.contains("hunter2") && !log.contains("eyJ"), "{log}");
    }
    // Trust in the brokers' CA is no trust in an endpoint, and the secret stays unsent.
    let roots = kafka().certificates().ca.to_str().unwrap();
    let words = [
        "the endpoint's certificate",
        "set https.ca.location (or ssl.truststore.location inside sasl.jaas.config",
    ];
    User::of("oidc", &java("wary", SECRET, "")).is_refused(&[("SSL_CERT_FILE", roots)], &words);
    assert!(SERVERS.provider.requests("wary").is_empty());
}

/// Only the proxy knows where `provider.test` is.
#[test]
fn an_endpoint_is_reached_through_the_proxy_that_the_environment_names() {
    let provider = SERVERS.provider.url.split('/').nth(2).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let tunnel = thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        let lines = BufReader::new(&client).lines().map(Result::unwrap);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let server = TcpStream::connect(provider).unwrap();
        (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server).ok());
            io::copy(&mut &server, &mut &client).ok();
        });
        head
    });
    let settings = java("distant", SECRET, &trust()).replace(provider, "provider.test");
    User::of("oidc", &settings).sends(&[("https_proxy", &proxy)]);
    assert_eq!(
        tunnel.join().unwrap()[0],
        "CONNECT provider.test:443 HTTP/1.1"
    );
}

/// Its tokens last four seconds. The provider is down at the start, and again after the first.
#[test]
fn short_tokens_are_renewed_through_outages_with_no_record_lost() {
    let provider = &SERVERS.provider;
    let settings = builder("oidc")
        .sasl_oidc(&provider.url, "unsteady", SECRET)
        .set("https.ca.location", provider.file("provider.crt"));
    assert_streams_until(settings, |_| provider.requests("unsteady").len() >= 9);
}
