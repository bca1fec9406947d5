//! OAuth endpoints, Amazon MSK and Kerberos, in each client's words. Nothing here connects.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::sasl::fetch;
use super::*;
use crate::config::{AwsCredentials, AwsForm, KerberosConfig, OidcConfig, SaslConfig, Tickets};

const OAUTH: &str = "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=OAuthBearerLoginModule required";
const URL: &str = "sasl.oauthbearer.token.endpoint.url";

fn sasl(lines: &str) -> ConfigBuilder {
    with("security.protocol=SASL_PLAINTEXT").properties(lines)
}

#[track_caller]
fn oidc(builder: ConfigBuilder) -> OidcConfig {
    match builder.build().unwrap().sasl {
        Some(SaslConfig::Oidc(oidc)) => *oidc,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_clients_words_name_the_same_oauth_client() {
    let url = "https://idp.example/token?key=hunter2";
    let java = format!(
        "{URL}={url}\n{OAUTH} clientId='app' clientSecret='hunter2' scope='a b' extension_pool='blue';
         sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler"
    );
    let newer_java = format!(
        "{URL}={url}\n{OAUTH} clientId='overridden' extension_pool='blue';\nsasl.oauthbearer.scope=a b
         sasl.oauthbearer.client.credentials.client.id=app
         sasl.oauthbearer.client.credentials.client.secret=hunter2"
    );
    let strimzi = format!(
        "{OAUTH} oauth.client.id='app' oauth.client.secret='hunter2' oauth.scope='a b' \
         oauth.token.endpoint.uri='{url}' oauth.sasl.extension.pool='blue' oauth.http.retries='1';
         sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler"
    );
    let rest = "sasl.oauthbearer.scope=a b\nsasl.oauthbearer.extensions=pool=blue";
    let librdkafka = format!(
        "sasl.mechanisms=OAUTHBEARER\nsasl.oauthbearer.method=OIDC\n{URL}={url}\n{rest}
         sasl.oauthbearer.client.id=app\nsasl.oauthbearer.client.secret=hunter2"
    );
    let typed = sasl("").sasl_oidc(url, "app", "hunter2").properties(rest);
    for builder in [
        sasl(&java),
        sasl(&newer_java),
        sasl(&strimzi),
        sasl(&librdkafka),
        typed,
    ] {
        assert!(!format!("{builder:?} {}", shown(builder.clone())).contains("hunter2"));
        let oidc = oidc(builder);
        assert_eq!(
            (&*oidc.client_id, oidc.client_secret.expose()),
            ("app", "hunter2")
        );
        assert_eq!(oidc.address.to_string(), "idp.example:443");
        assert_eq!(oidc.target.expose(), "/token?key=hunter2");
        let grant = ("grant_type", "client_credentials".into());
        assert_eq!(oidc.parameters, [grant, ("scope", "a b".into())]);
        assert_eq!(oidc.extensions, [("pool".into(), "blue".into())]);
        assert!(oidc.tls.unwrap().verify_hostname);
    }
    assert!(oidc(sasl(&strimzi)).urlencode && !oidc(sasl(&java)).urlencode);
}

#[test]
fn an_endpoints_url_is_checked_and_never_quoted() {
    let at = |url: &str| sasl("").sasl_oidc(url, "app", "secret");
    let local = oidc(at("http://[::1]:8080"));
    assert_eq!((&*local.address.host, local.address.port), ("::1", 8080));
    assert_eq!(
        (&*local.authority, local.target.expose()),
        ("[::1]:8080", "/")
    );
    assert!(
        at("http://[::1]:8080")
            .build()
            .unwrap()
            .warnings()
            .is_empty()
    );
    assert!(at("http://idp.example/t").build().unwrap().warnings()[0].contains("unencrypted"));
    for url in [
        "idp.example/hunter2",
        "ftp://idp.example/hunter2",
        "https://app:hunter2@idp.example/",
        "https://idp.example:99999/hunter2",
        "https://idp.example/hunter2\r\nX-Injected: 1",
        "https://:443/hunter2",
    ] {
        assert!(!refused(at(url), &[URL]).contains("hunter2"));
    }
}

#[test]
fn oauth_settings_that_cannot_be_honoured_say_so() {
    for (options, cause) in [
        ("clientId='app'", "needs a client id and secret"),
        ("clientId='app' clientSecrt='hunter2'", "option other than"),
        (
            "oauth.client.id='app' oauth.refresh.token='hunter2'",
            "only with a client id and secret",
        ),
        (
            "clientId='a' clientSecret='hunter2' extension_a1='x'",
            "must be letters",
        ),
        (
            "clientId='a' clientSecret='hunter2' ssl.cipher.suites='x'",
            "cannot be chosen",
        ),
        (
            "clientId='a' clientSecret='hunter2' ssl.truststore.location='/no/such'",
            "cannot be read",
        ),
    ] {
        let lines = format!("{URL}=https://idp.example/token\n{OAUTH} {options};");
        assert!(!refused(sasl(&lines), &[cause]).contains("hunter2"));
    }
    let custom = format!("{OAUTH};\nsasl.login.callback.handler.class=com.example.Handler");
    refused(
        sasl(&custom),
        &["com.example.Handler cannot be loaded", "sasl_oauthbearer"],
    );
}

#[test]
fn unsigned_tokens_are_made_from_either_clients_claims() {
    let java = format!(
        "{OAUTH} unsecuredLoginStringClaim_sub='ann' unsecuredLoginListClaim_scope='|a|b' \
         unsecuredLoginLifetimeSeconds='60' unsecuredLoginExtension_pool='blue';"
    );
    let librdkafka = "sasl.mechanisms=OAUTHBEARER\nenable.sasl.oauthbearer.unsecure.jwt=true
        sasl.oauthbearer.config=principal=ann scope=a,b lifeSeconds=60 extension_pool=blue";
    for lines in [&java, librdkafka] {
        let token = fetch(sasl(lines)).unwrap();
        assert_eq!(token.extensions, [("pool".into(), "blue".into())]);
        let claims = URL_SAFE_NO_PAD.decode(token.value.expose().split('.').nth(1).unwrap());
        let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
        assert_eq!(
            (&claims["sub"], &claims["scope"]),
            (&json!("ann"), &json!(["a", "b"]))
        );
        let life = claims["exp"].as_f64().unwrap() - claims["iat"].as_f64().unwrap();
        assert_eq!(life.round(), 60.0);
    }
}

#[test]
fn both_forms_of_msk_iam_are_known_and_a_role_is_not_passed_over() {
    let own = |options: &str| {
        sasl(&format!(
            "sasl.mechanism=AWS_MSK_IAM
             sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required {options};
             sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler"
        ))
    };
    let token = sasl(&format!(
        "{OAUTH} awsProfileName='work';
         sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"
    ));
    for (builder, form) in [
        (
            own("awsProfileName='work' awsDebugCreds=true"),
            AwsForm::OwnMechanism,
        ),
        (token, AwsForm::OAuthBearer),
    ] {
        let Some(SaslConfig::AwsIam(aws)) = builder.build().unwrap().sasl else {
            panic!("not IAM");
        };
        assert_eq!((aws.form, aws.profile.as_deref()), (form, Some("work")));
    }
    let role = own("awsRoleArn='arn:aws:iam::1:role/r' awsRoleSecretAccessKey='hunter2'");
    assert!(!refused(role.clone(), &["awsRoleArn", "aws_credentials"]).contains("hunter2"));
    role.aws_credentials(|| Ok(AwsCredentials::new("id", "secret")))
        .build()
        .unwrap();
    refused(own("awsProfile='work'"), &["option other than"]);
    let keys = AwsCredentials::new("id", "hunter2").session_token("hunter2");
    assert!(!format!("{keys:?}").contains("hunter2"));
}

#[test]
fn kerberos_takes_a_keytab_or_the_ticket_cache_in_either_clients_words() {
    let dir = tempfile::tempdir().unwrap();
    let keytab = dir.path().join("app.keytab");
    std::fs::write(&keytab, [5, 2]).unwrap();
    let path = keytab.display().to_string().replace('\\', "/");
    let java = |options: &str| {
        let options = options.replace("FILE", &path);
        sasl(&format!(
            "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required {options};"
        ))
    };
    let resolved = |builder: ConfigBuilder| match builder.build().unwrap().sasl {
        Some(SaslConfig::Kerberos(kerberos)) => kerberos,
        other => panic!("{other:?}"),
    };
    let expected = |principal: Option<&str>, tickets| KerberosConfig {
        service: "kafka".into(),
        principal: principal.map(Into::into),
        tickets,
    };
    for builder in [
        java("useKeyTab=true storeKey=true keyTab='FILE' principal='app@R' serviceName='kafka'"),
        java("useKeyTab=true useTicketCache=true keyTab='FILE' principal='app@R'"),
        sasl(&format!(
            "sasl.kerberos.keytab=\"{path}\"\nsasl.kerberos.principal=app@R"
        )),
        sasl("").sasl_kerberos_keytab("app@R", &keytab),
    ] {
        let keytab = Tickets::Keytab(PathBuf::from(&path));
        assert_eq!(resolved(builder), expected(Some("app@R"), keytab));
    }
    let cache = |name: Option<&str>, renew| {
        expected(
            None,
            Tickets::Cache {
                name: name.map(Into::into),
                renew,
            },
        )
    };
    for builder in [
        java("useTicketCache=true renewTGT=true"),
        sasl("sasl.kerberos.kinit.cmd=/usr/bin/kinit"),
        sasl(
            "sasl.kerberos.kinit.cmd=kinit -R -t \"%{sasl.kerberos.keytab}\" -k %{sasl.kerberos.principal} \
             || kinit -t \"%{sasl.kerberos.keytab}\" -k %{sasl.kerberos.principal}",
        ),
        sasl("sasl.mechanisms=GSSAPI\nsasl.kerberos.principal=kafkaclient"),
        sasl(""),
        sasl("").sasl_kerberos_ticket_cache(),
    ] {
        assert_eq!(resolved(builder), cache(None, true));
    }
    assert_eq!(
        resolved(java("useTicketCache=true ticketCache='/c'")),
        cache(Some("/c"), true)
    );
    assert_eq!(
        resolved(sasl("sasl.kerberos.min.time.before.relogin=0")),
        cache(None, false)
    );

    let optional = "useTicketCache=true useKeyTab=true keyTab='/no/such'";
    refused(java(optional), &["keytab /no/such cannot be used"]);
    assert_eq!(
        resolved(java(&format!("{optional} principal=app"))),
        expected(Some("app"), cache(None, true).tickets)
    );
    for options in [
        "",
        "useTicketCache=false",
        "principal=app",
        "ticketCache='/c'",
    ] {
        refused(java(options), &["or else useTicketCache=true"]);
    }
    refused(
        java("useKeyTab=true keyTab='FILE'").set("sasl.kerberos.keytab", "/other"),
        &["disagrees"],
    );
    refused(java("useKeyTab=true"), &["needs keyTab"]);
    refused(
        java("useKeyTab=true keyTab='/no/such'"),
        &["keytab /no/such cannot be used"],
    );
    refused(
        java("serviceName=a").set("sasl.kerberos.service.name", "b"),
        &["disagrees"],
    );
    std::fs::write(&keytab, "BQI=").unwrap();
    refused(
        java("useKeyTab=true keyTab='FILE'"),
        &["not a keytab", "base64"],
    );
}

#[test]
fn a_kinit_command_that_may_log_in_is_not_replaced_by_the_ticket_cache() {
    for command in [
        "echo hunter2 | kinit",
        "kinit -k",
        "kinit -R -t /app.keytab -k app || kinit -t /app.keytab -k app",
        "/opt/login.sh",
    ] {
        let builder = sasl("").set("sasl.kerberos.kinit.cmd", command);
        assert!(
            !refused(builder.clone(), &["is not run", "sasl.kerberos.keytab"]).contains("hunter2")
        );
        // The cache is then used only if it is this principal's.
        let config = builder
            .set("sasl.kerberos.principal", "app")
            .build()
            .unwrap();
        assert!(config.warnings().iter().any(|it| it.contains("is not run")));
        assert!(!format!("{config:?}").contains("hunter2"));
    }
}

#[test]
fn credentials_of_another_login_are_not_replaced_by_the_accounts_own() {
    let aws_handler =
        "sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler";
    for (mechanism, line) in [
        ("GSSAPI", "sasl.username=app"),
        ("GSSAPI", aws_handler),
        ("AWS_MSK_IAM", "sasl.password=hunter2"),
        ("AWS_MSK_IAM", "sasl.oauthbearer.client.id=app"),
    ] {
        let key = line.split('=').next().unwrap();
        refused(
            sasl(line).set("sasl.mechanism", mechanism),
            &[key, "is not used by this"],
        );
    }
    let named = sasl("").sasl_plain("app", "secret").properties(aws_handler);
    assert!(named.build().unwrap().warnings()[0].contains("is not used by this PLAIN login"));
}

#[test]
fn a_class_of_another_package_is_not_taken_for_its_namesake() {
    let with_handler = |class: &str| {
        let builder = sasl("sasl.mechanism=AWS_MSK_IAM");
        builder.set("sasl.client.callback.handler.class", class)
    };
    for class in [
        "com.example.iam.IAMClientCallbackHandler",
        "com.example.OAuthBearerLoginCallbackHandler",
        "notsoftware.amazon.msk.auth.iam.IAMClientCallbackHandler",
    ] {
        refused(with_handler(class), &[class, "cannot be loaded"]);
    }
    let shaded = with_handler("shadedmskiam.software.amazon.msk.auth.iam.IAMClientCallbackHandler");
    assert!(matches!(
        shaded.clone().build().unwrap().sasl,
        Some(SaslConfig::AwsIam(_))
    ));
    let module = shaded.set(
        "sasl.jaas.config",
        "com.example.iam.IAMLoginModule required;",
    );
    refused(module, &["Amazon's IAMLoginModule"]);
}

#[test]
fn options_of_amazon_and_strimzi_are_honoured_refused_or_warned_of() {
    let aws = |options: &str| {
        sasl(&format!(
            "sasl.mechanism=AWS_MSK_IAM\nsasl.jaas.config=IAMLoginModule required {options};"
        ))
    };
    refused(
        aws("awsAddDefaultProviders='false'"),
        &["set awsProfileName"],
    );
    for options in [
        "awsAddDefaultProviders='false' awsProfileName='a'",
        "awsAddDefaultProviders='true'",
    ] {
        assert_eq!(aws(options).build().unwrap().warnings(), [""; 0]);
    }
    assert!(
        aws("awsMskRegionProvider='a.B'")
            .build()
            .unwrap()
            .warnings()[0]
            .contains("no effect")
    );

    let strimzi = |options: &str| {
        sasl(&format!(
            "{OAUTH} oauth.client.id=a oauth.client.secret=b oauth.token.endpoint.uri='https://idp.example/t' {options};"
        ))
    };
    let own_grant = oidc(strimzi(
        "oauth.client.credentials.grant.type='kubernetes' ssl.protocol=SSL",
    ));
    assert_eq!(own_grant.parameters, [("grant_type", "kubernetes".into())]);
    assert_eq!(
        strimzi("oauth.scop=a oauth.http.retries=1")
            .build()
            .unwrap()
            .warnings(),
        ["in sasl.jaas.config, these have no effect: oauth.scop"]
    );
    refused(
        strimzi("").set(URL, "https://other.example/t"),
        &["disagrees"],
    );
}

#[test]
fn of_two_oauth_identities_neither_is_dropped_in_silence() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display().to_string().replace('\\', "/");
    let line = |options: &str| sasl(&format!("{OAUTH} {};", options.replace("FILE", &path)));
    for (options, cause) in [
        ("oauth.access.token=hunter2", "both give a token"),
        ("oauth.access.token.location='FILE'", "both give a token"),
        ("oauth.client.id=hunter2", "oauth.client.id disagrees"),
        (
            "oauth.client.secret=hunter2",
            "oauth.client.secret disagrees",
        ),
    ] {
        let builder = line(&format!("clientId=a clientSecret=b {options}"));
        let message = refused(builder.set(URL, "https://idp.example/t"), &[cause]);
        assert!(!message.contains("hunter2"));
    }
    let agreeing = line("clientId=a clientSecret=b oauth.client.id=a");
    assert_eq!(
        oidc(agreeing.set(URL, "https://idp.example/t")).client_id,
        "a"
    );
    for (options, unused) in [
        (
            "oauth.access.token=t oauth.access.token.location='FILE'",
            "oauth.access.token",
        ),
        (
            "oauth.access.token=t oauth.client.id=a oauth.client.secret=b",
            "id and secret",
        ),
        (
            "unsecuredLoginStringClaim_sub=c clientId=a clientSecret=b",
            "id and secret",
        ),
    ] {
        let warnings = line(options).build().unwrap().warnings;
        assert!(
            matches!(&warnings[..], [only] if only.contains(unused)),
            "{warnings:?}"
        );
    }
}

#[test]
fn librdkafkas_default_principal_is_not_passed_over_in_silence() {
    let warnings = |name| {
        let builder = sasl("partitioner=jump").set("sasl.kerberos.principal", name);
        builder.build().unwrap().warnings
    };
    assert!(warnings("kafkaclient")[0].contains("anyone's tickets"));
    assert_eq!(warnings("kafkaclient@R"), [""; 0]);
}
