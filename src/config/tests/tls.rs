use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use crate::config::TlsConfig;

fn ssl() -> ConfigBuilder {
    with("security.protocol=ssl")
}

#[track_caller]
fn tls(builder: ConfigBuilder) -> TlsConfig {
    builder.build().unwrap().tls.unwrap()
}

fn save(dir: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

#[test]
fn defaults_trust_the_system_and_verify_names() {
    let expected = TlsConfig {
        trust: None,
        identity: None,
        verify_hostname: true,
        require_tls13: false,
    };
    assert_eq!(tls(ssl()), expected);
    assert_eq!(
        tls(ssl().properties("ssl.ca.location=probe\nssl.enabled.protocols=TLSv1.2,TLSv1.1")),
        expected
    );
    assert!(tls(ssl().set("ssl.enabled.protocols", "TLSv1.3")).require_tls13);
    refused(
        ssl().set("ssl.enabled.protocols", "TLSv1.1"),
        &["ssl.enabled.protocols"],
    );
}

#[test]
fn only_the_two_clients_own_spellings_turn_the_name_check_off() {
    let key = "ssl.endpoint.identification.algorithm";
    for (value, verify) in [("", false), ("none", false), ("HTTPS", true)] {
        assert_eq!(tls(ssl().set(key, value)).verify_hostname, verify);
    }
    assert!(!tls(ssl().tls_verify_hostname(false)).verify_hostname);
    refused(ssl().set(key, "http"), &[key]);
}

#[test]
fn a_file_that_is_too_large_to_be_a_store_is_not_read() {
    let dir = TempDir::new().unwrap();
    let huge = save(&dir, "huge.jks", vec![0; 5 << 20]);
    refused(ssl().tls_key_store(huge, ""), &["larger than 4 MiB"]);
}

#[test]
fn unusable_material_is_named_and_never_echoed() {
    for (builder, cause) in [
        (
            ssl().tls_ca_file("no/such.pem"),
            "ssl.truststore.location=no/such.pem cannot be read",
        ),
        (ssl().set("ssl.key.pem", KEY), "needs its certificate"),
        (
            ssl().set("ssl.certificate.pem", CERTIFICATE),
            "needs its key",
        ),
        (
            ssl().set("ssl.key.location", KEY.replace('\n', " ")),
            "not PEM text",
        ),
        (
            ssl()
                .tls_ca_pem(CERTIFICATE)
                .set("ssl.ca.location", "ca.pem"),
            "both set",
        ),
    ] {
        assert!(!refused(builder, &[cause]).contains("aHVu"));
    }
}

#[test]
fn the_systems_roots_never_stand_in_for_trust_that_went_missing() {
    for builder in [
        ssl().tls_ca_file(""),
        ssl().tls_ca_pem("\n"),
        ssl().tls_trust_store("", ""),
        ssl().tls_key_store("", ""),
        ssl().tls_identity_pem("", ""),
    ] {
        refused(builder, &["was given nothing"]);
    }
    let password = ssl().set("ssl.truststore.password", "changeit");
    refused(password.clone(), &["no trust store is"]);
    assert_eq!(tls(password.set("ssl.ca.location", "probe")).trust, None);
}

#[test]
fn a_client_certificate_that_went_missing_is_not_done_without() {
    refused(
        ssl().set("ssl.keystore.password", "changeit"),
        &["no key store is"],
    );
    assert_eq!(tls(ssl().set("ssl.keystore.password", "")).identity, None);
    for key in ["ssl.certificate.location", "ssl.key.location"] {
        refused(ssl().set(key, "probe"), &[key, "cannot be read"]);
    }
}
