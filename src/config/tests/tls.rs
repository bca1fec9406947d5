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
        ca: None,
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
fn pem_is_the_same_from_a_file_a_value_or_continued_lines() {
    let dir = TempDir::new().unwrap();
    let chain = save(&dir, "chain", format!("subject=CN=me\n{CERTIFICATE}"));
    let key = save(
        &dir,
        "key",
        format!("\u{feff}{}", KEY.replace('\n', "\r\n")),
    );
    let continued = |pem: &str| pem.trim().replace('\n', " \\\n  ");
    let lines = format!(
        "ssl.keystore.certificate.chain={}\nssl.keystore.key={}",
        continued(CERTIFICATE),
        continued(KEY)
    );
    for builder in [
        ssl().tls_identity_files(chain, key),
        ssl().tls_identity_pem(CERTIFICATE, KEY),
        ssl()
            .set("ssl.certificate.pem", CERTIFICATE)
            .set("ssl.key.pem", KEY.replace('\n', "\\n")),
        ssl().properties(&lines),
    ] {
        assert!(!format!("{builder:?} {}", shown(builder.clone())).contains("aHVu"));
        let identity = tls(builder).identity.unwrap();
        assert_eq!(
            (identity.chain.text.expose(), identity.key.text.expose()),
            (CERTIFICATE, KEY)
        );
    }
}

#[test]
fn a_folder_of_certificates_is_trusted_whole() {
    let dir = TempDir::new().unwrap();
    save(&dir, "one.pem", CERTIFICATE.trim());
    save(&dir, "two.0", CERTIFICATE.trim());
    save(&dir, "java-store", [0xfe, 0xed]);
    assert_eq!(
        tls(ssl().tls_ca_file(dir.path())).ca.unwrap().text.expose(),
        CERTIFICATE.repeat(2)
    );
}

/// `tests/kafka/cli_settings.rs` runs these commands on real stores.
#[test]
fn binary_stores_get_their_conversion_command() {
    let dir = TempDir::new().unwrap();
    let jks = save(&dir, "it's $mine", [0xfe, 0xed, 0xfe, 0xed]);
    refused(
        ssl().tls_ca_file(&jks),
        &["JKS", "keytool -list -rfc -keystore '", r"it'\''s $mine' >"],
    );
    let p12 = save(&dir, "named.jks", [0x30, 0x82, 9, 9, 2, 1, 3]);
    refused(ssl().tls_ca_file(&p12), &["PKCS12", "openssl pkcs12 -in"]);
    let der = save(&dir, "ca.crt", [0x30, 0x82, 9, 9, 0x30]);
    refused(ssl().tls_ca_file(&der), &["openssl x509 -inform DER"]);
}

#[test]
fn unusable_material_is_named_and_never_echoed() {
    let encrypted = KEY.replace("PRIVATE", "ENCRYPTED PRIVATE");
    for (builder, cause) in [
        (
            ssl().tls_ca_file("no/such.pem"),
            "ssl.truststore.location=no/such.pem cannot be read",
        ),
        (ssl().tls_ca_pem(KEY), "holds no PEM certificate"),
        (
            ssl().tls_identity_pem(CERTIFICATE, CERTIFICATE),
            "holds no PEM private key",
        ),
        (
            ssl().tls_identity_pem(CERTIFICATE, encrypted),
            "openssl pkey",
        ),
        (ssl().tls_identity_pem(CERTIFICATE, &KEY[..35]), "cut short"),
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
