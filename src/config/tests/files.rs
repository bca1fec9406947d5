//! Properties files as people save and type them.

use super::*;

const CLEAN: &str =
    "client.id=zoë\nacks=all\nbootstrap.servers=a:1,b:2\nenable.idempotence=true\nlinger.ms=20\n";

fn saved(bytes: impl AsRef<[u8]>) -> ConfigBuilder {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Config::builder().properties_file(&file)
}

#[test]
fn untidy_files_give_the_same_settings() {
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{CLEAN}")
            .replace('\n', "\r\n")
            .encode_utf16()
            .flat_map(to_bytes)
            .collect()
    };
    let untidy = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.trim_end().to_owned(),
        CLEAN.trim_end().to_owned() + "\\",
        CLEAN.replace('\n', " \t\u{a0}\n\n  "),
        CLEAN.replace('=', " = "),
        CLEAN.replace('=', ": "),
        CLEAN.replace("a:1,", "a\\:1,\\\n    "),
        CLEAN.replace("a:1,", "a:1, \\  \r\n    "),
        CLEAN.replace('ë', "\\u00eb"),
        CLEAN.replace("all", "ALL").replace("true", "True"),
        CLEAN.replace("all", "\"all\"").replace("20", "20  # was 5"),
        format!("# from C:\\users\\me \\\n! acks=0\n{CLEAN}"),
        format!("linger.ms=1\n{CLEAN}"),
        format!("; acks=0\n// acks=1\n{CLEAN}"),
        format!("\u{feff}acks=0\r\n\u{feff}{CLEAN}\u{1a}"),
        CLEAN.replace('\n', "\u{200b}\n\u{200b}"),
    ];
    let encoded = [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        [b"# r\xe9glages\n", CLEAN.as_bytes()].concat(),
    ];
    let expected = shown(saved(CLEAN));
    assert!(expected.contains("zoë") && expected.contains("linger: 20ms"));
    for bytes in untidy.map(String::into_bytes).into_iter().chain(encoded) {
        assert_eq!(
            shown(saved(&bytes)),
            expected,
            "{:?}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn quotes_round_free_text_count_and_get_a_warning() {
    let config = built("client.id='me'");
    assert_eq!(config.client_id, "'me'");
    assert!(config.warnings()[0].starts_with("client.id stands in quotes"));
    let config = built("transactional.id=\"\"");
    assert!(config.warnings()[0].starts_with("transactional.id stands in quotes"));
    assert!(
        built("client.id='me'\nclient.id=me\nacks='all'")
            .warnings()
            .is_empty()
    );
}

#[test]
fn two_escapes_make_one_character_as_in_java() {
    let id = |value: &str| built(&format!("client.id={value}")).client_id;
    assert_eq!(id(r"a\ud83d\ude00\uD83D\uDE00"), "a😀😀");
    assert_eq!(id(r"\\ud83d\\ude00\\\ud83d\ude00"), r"\ud83d\ude00\😀");
}

#[test]
fn a_line_that_could_be_misread_is_refused_by_number() {
    for (line, cause) in [
        (&b"sasl.password=hunter\xe9"[..], "UTF-8"),
        (b"sasl.password=hunter\\2", "backslash"),
        (b"sasl.password=hunter\\u2", "escape"),
        (b"ssl.ca.location=C:\\temp\\ca.pem", "backslash"),
        (b"sasl.password=hunter\\ud83d", "escape"),
        (b"[hunter2]", "no sections"),
        (b"{\"sasl.password\": \"hunter2\"}", "JSON"),
        (b"hunter.2", "key=value"),
        (b"hunter2==", "key=value"),
        (b"hunter2+Zm9v==", "key=value"),
    ] {
        let message = refused(saved([b"# first\n", line].concat()), &["line 2", cause]);
        assert!(!message.contains("hunter"), "{message}");
    }
}

#[test]
fn a_stray_backslash_does_not_put_the_next_line_in_an_error() {
    for first in [
        "acks=all",
        "bootstrap.servers=a:1",
        "bootstrap.servers=a:1 ",
        "security.protocol=SSL",
    ] {
        for second in [
            "sasl.password=hunter2",
            "sasl.password = hunter2",
            "sasl.password: hunter2",
        ] {
            let message = refused(with(&format!("{first}\\\n{second}")), &[]);
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

#[test]
fn all_the_bad_keys_of_a_file_are_reported_together() {
    let words = [
        "line 1: unknown setting ack;",
        "line 3: unknown setting producer.linger.ms",
        "interceptor.classes",
    ];
    refused(
        saved("ack=1\ninterceptor.classes=t\nproducer.linger.ms=1"),
        &words,
    );
}

#[test]
fn the_wrong_file_gets_a_short_error() {
    refused(
        Config::builder().properties_file("no/such.properties"),
        &["cannot read", "no/such.properties"],
    );
    refused(saved(vec![b'x'; 5 << 20]), &["larger than 4 MiB"]);
    assert_eq!(
        refused(saved("not settings\n".repeat(1000)), &[])
            .lines()
            .count(),
        10
    );
}
