use super::*;
use crate::config::{OAuthToken, SaslConfig, ScramMechanism, SecurityProtocol};

const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

fn plain() -> ConfigBuilder {
    with("security.protocol=sasl_plaintext\nsasl.mechanism=plain")
}

fn jaas(options: &str) -> ConfigBuilder {
    plain().set("sasl.jaas.config", format!("{MODULE} required {options}"))
}

#[track_caller]
pub(super) fn login(builder: ConfigBuilder) -> (&'static str, String, String) {
    let sasl = builder.build().unwrap().sasl.unwrap();
    let (SaslConfig::Plain(user) | SaslConfig::Scram(_, user)) = &sasl else {
        panic!("no password in {sasl:?}");
    };
    (
        sasl.mechanism(),
        user.username.clone(),
        user.password.expose().to_owned(),
    )
}

#[test]
fn quoted_jaas_values_come_back_exactly() {
    for (written, meant) in [
        (r#""a;b=c""#, "a;b=c"),
        (r#""a\"b""#, "a\"b"),
        (r#""a\" b\\""#, "a\" b\\"),
        ("'a@b'", "a@b"),
        (r#"'say "hi" '"#, "say \"hi\" "),
        (r#""// /* # \101\t""#, "// /* # A\t"),
        ("\"pässwörd-密码\"", "pässwörd-密码"),
        ("bare-word", "bare-word"),
    ] {
        let options = format!("username=\"$ConnectionString\" password={written};");
        assert_eq!(
            login(jaas(&options)),
            ("PLAIN", "$ConnectionString".into(), meant.into())
        );
    }
}

#[test]
fn jaas_lines_in_a_file_work_as_written() {
    for options in [
        r#"username="u" password="a\"b";"#,
        r#"username="u" password="a\\"b";"#,
        r#"username=\"u\" password='a"b' ;"#,
        "\\\n  username=\"u\"\\\n  password='a\"b';",
        "\\ \r\n\tusername = 'u' /* ours */ \\\r\n\tpassword = 'a\"b' serviceName=kafka; # prod",
    ] {
        let builder = plain().properties(&format!("sasl.jaas.config={MODULE} required {options}"));
        assert_eq!(
            login(builder),
            ("PLAIN", "u".into(), "a\"b".into()),
            "{options}"
        );
    }
}

#[test]
fn bad_jaas_lines_fail_without_echoing_the_password() {
    for (options, cause) in [
        (r#"username="u" password="QZJ;XWV""#, "semicolon"),
        (r#"username="u" password="QZJ XWV;"#, "not closed"),
        (r#"username="u" password=QZJ XWV;"#, "expected"),
        (r#"username="u" password=QZJ;XWV;"#, "follow the semicolon"),
        (
            r#"username="u" password="QZJ" XWV="K";"#,
            "option other than",
        ),
        (r#"username="u" password=“QZJ”;"#, "typographic"),
        (r#"username="u" password="QZJ\0";"#, "NUL"),
        (
            r#"username="u" password="QZJ" tokenauth=true;"#,
            "delegation",
        ),
        (r#"password="QZJ";"#, "needs a username"),
    ] {
        let message = refused(jaas(options), &[cause]);
        assert!(
            !message.contains("QZJ") && !message.contains("XWV"),
            "{message}"
        );
    }
    let unjoined = format!("sasl.jaas.config={MODULE} required\nusername=\"u\"\npassword=\"QZJ\";");
    assert!(!refused(plain().properties(&unjoined), &["line 2", "backslash"]).contains("QZJ"));
}

#[test]
fn a_huge_jaas_line_is_refused() {
    let options = "a=\"b\" ".repeat(200_000);
    refused(jaas(&options), &["sasl.jaas.config", "larger than 1 MiB"]);
}

#[test]
fn a_password_never_chooses_its_own_mechanism() {
    let user = || jaas("username=u password=p;");
    refused(
        with("security.protocol=SASL_PLAINTEXT\nsasl.username=u\nsasl.password=p"),
        &["sasl.mechanism must be set"],
    );
    refused(
        with("security.protocol=SASL_PLAINTEXT").set(
            "sasl.jaas.config",
            "PlainLoginModule required username=u password=p;",
        ),
        &["sasl.mechanism must be set"],
    );
    for (mechanism, module) in [
        ("gssapi", "Krb5LoginModule"),
        ("AWS_MSK_IAM", "IAMLoginModule"),
        ("OAUTHBEARER", "OAuthBearerLoginModule"),
    ] {
        refused(user().set("sasl.mechanisms", mechanism), &[module]);
    }
}

#[test]
fn a_delegation_token_is_the_same_typed_and_in_a_jaas_line() {
    let line = jaas(r#"username="id" password="aG1hYw==" tokenauth="true";"#);
    for builder in [
        line.set("sasl.mechanism", "SCRAM-SHA-256"),
        plain().sasl_delegation_token(ScramMechanism::Sha256, "id", "aG1hYw=="),
    ] {
        let sasl = builder.build().unwrap().sasl.unwrap();
        let SaslConfig::DelegationToken(ScramMechanism::Sha256, token) = sasl else {
            panic!("{sasl:?}");
        };
        assert_eq!(
            (&*token.username, token.password.expose()),
            ("id", "aG1hYw==")
        );
    }
}

#[test]
fn librdkafka_and_typed_credentials() {
    let file = plain().properties(
        "sasl.username=u  \nsasl.password=pä\\\\ss #1\\u0020  \nsasl.mechanisms=scram_sha_256",
    );
    assert_eq!(
        login(file),
        ("SCRAM-SHA-256", "u".into(), "pä\\ss #1 ".into())
    );
    assert_eq!(login(plain().sasl_plain("u", " ")).2, " ");

    let old = jaas("username=old password=old;");
    refused(
        old.clone().set("sasl.password", "new"),
        &["sasl.jaas.config and sasl.password disagree"],
    );
    let typed = old.sasl_scram(ScramMechanism::Sha512, "u", " p ");
    assert_eq!(login(typed), ("SCRAM-SHA-512", "u".into(), " p ".into()));
}

#[test]
fn debug_shows_no_secret() {
    for builder in [
        plain().sasl_plain("u", "hunter2"),
        jaas("username=u password=hunter2;"),
    ] {
        assert!(!format!("{builder:?}").contains("hunter2"));
        assert!(!shown(builder).contains("hunter2"));
    }
    assert!(!format!("{:?}", OAuthToken::new("hunter2")).contains("hunter2"));
}

pub(super) fn fetch(builder: ConfigBuilder) -> crate::Result<OAuthToken> {
    match builder
        .security_protocol(SecurityProtocol::SaslPlaintext)
        .build()?
        .sasl
    {
        Some(SaslConfig::OAuthBearer(source)) => source.fetch(),
        other => panic!("no token source in {other:?}"),
    }
}

#[test]
fn tokens_come_from_a_callback_with_the_extensions_of_both_sides() {
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
    let builder = with("")
        .sasl_oauthbearer(|| Ok(OAuthToken::new("a.b.c").extension("pool", "p-1")))
        .set(
            "sasl.jaas.config",
            format!("{module} required extension_logicalCluster='lkc-1';"),
        );
    let token = fetch(builder).unwrap();
    assert_eq!(token.value.expose(), "a.b.c");
    assert_eq!(
        token.extensions,
        [
            ("pool".into(), "p-1".into()),
            ("logicalCluster".into(), "lkc-1".into())
        ]
    );
}

#[test]
fn a_token_that_would_break_the_frame_is_refused() {
    for token in [
        OAuthToken::new("hunter2\x01auth=x"),
        OAuthToken::new(""),
        OAuthToken::new("hunter2").extension("auth", "x"),
        OAuthToken::new("hunter2").extension("name", "x\x01"),
    ] {
        let error = fetch(with("").sasl_oauthbearer(move || Ok(token.clone()))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Authentication);
        assert!(!error.message().contains("hunter2"));
    }
    let error = fetch(with("").sasl_oauthbearer(|| Err("provider is down".into()))).unwrap_err();
    assert!(error.message().contains("provider is down"));
}

#[test]
fn a_token_file_is_read_for_each_login() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let oauth = || plain().set("sasl.mechanism", "OAUTHBEARER");
    let at = |url: &str| oauth().set("sasl.oauthbearer.token.endpoint.url", url);
    let config = at(&format!("file://{}", file.path().display()))
        .build()
        .unwrap();
    let Some(SaslConfig::OAuthBearer(source)) = config.sasl else {
        panic!("no token source");
    };
    for token in ["first", "second"] {
        std::fs::write(&file, format!("{token}\n")).unwrap();
        assert_eq!(source.fetch().unwrap().value.expose(), token);
    }
    refused(at("file:///no/such/token"), &["cannot be read"]);
    refused(oauth(), &["needs a token", "sasl_oauthbearer"]);
}
