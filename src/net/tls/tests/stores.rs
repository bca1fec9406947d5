//! Stores and encrypted keys, as today's and older tools write them.

use super::*;
use crate::net::tls::certificate::Body;
use crate::net::tls::store;

pub(super) const CLIENT: &str = "
    self_signed ca /CN=CA
    issue sub /CN=Sub ca basicConstraints=CA:TRUE
    issue client /CN=client sub
    cat ca.crt sub.crt >issuers.crt
    p12() {
        name=$1; shift
        openssl pkcs12 -export -in client.crt -inkey client.key -certfile issuers.crt \
            -passout pass:hunter2 -out $name \"$@\"
    }
    pk8() { name=$1; shift; openssl pkcs8 -topk8 -in client.key -passout pass:hunter2 -out $name \"$@\"; }
    convert() {
        name=$1 type=$2; shift 2
        keytool -importkeystore -srckeystore today -srcstorepass hunter2 -srcalias 1 \
            -destkeystore $name -deststoretype $type \"$@\"
    }
    old='-provider default -provider legacy'
    p12 today\n";

pub(super) fn key_store(name: &str, password: &str) -> String {
    format!("ssl.keystore.location=@{name} ssl.keystore.password={password}")
}

pub(super) fn key_file(name: &str, password: &str) -> String {
    format!(
        "ssl.certificate.location=@client.crt ssl.key.location=@{name} ssl.key.password={password}"
    )
}

/// Loading has checked that the key belongs to the chain.
#[track_caller]
fn presents(files: &Workshop, settings: &str, chain: &str) {
    let client = load(files, &format!("ssl.ca.location=@ca.crt {settings}"));
    let client = client.unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(
        presented(&client, &[]),
        certificates(files, chain),
        "{settings}"
    );
}

#[track_caller]
pub(super) fn refuses(files: &Workshop, settings: &str, why: &str) {
    let error = load(files, &format!("ssl.ca.location=@ca.crt {settings}"));
    let error = error.err().expect(settings);
    assert_eq!(error.kind(), ErrorKind::Config);
    let printed = format!("{error:?} {:?}", config(files, settings));
    assert!(error.message().contains(why), "{error}");
    assert!(
        !printed.contains("hunter") && !error.message().contains('\n'),
        "{printed}"
    );
}

/// Writes a DER value again as Bouncy Castle and NSS might: open-ended, and strings in pieces.
fn as_ber(der: &[u8]) -> Vec<u8> {
    use der::{Decode, Reader, SliceReader, asn1::AnyRef};

    let (tag, content) = (der[0], AnyRef::from_der(der).unwrap().value());
    let mut inner = Vec::new();
    if tag & 0x20 != 0 {
        let mut reader = SliceReader::new(content).unwrap();
        while !reader.is_finished() {
            let item = reader.tlv_bytes().unwrap();
            // An algorithm's parameters are short, and stay as they are.
            inner.extend(if item.len() > 128 {
                as_ber(item)
            } else {
                item.to_vec()
            });
        }
    } else {
        for piece in content.chunks(100) {
            inner.extend([&[4, piece.len() as u8], piece].concat());
        }
    }
    [&[tag | 0x20, 0x80], &inner[..], &[0, 0]].concat()
}

#[test]
fn key_stores_of_openssl() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         p12 legacy -legacy
         p12 rc2 -legacy -keypbe PBE-SHA1-2DES -certpbe PBE-SHA1-RC2-128 -nomaciter
         p12 windows -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1
         p12 mixed -keypbe AES-128-CBC -certpbe DES-EDE3-CBC -macalg sha512
         p12 open -keypbe NONE -certpbe NONE -macalg sha384
         p12 empty -passout pass:
         p12 empty-legacy -legacy -passout pass:
         p12 accents -passout pass:pä密🔑
         p12 accents-legacy -legacy -passout pass:pä密🔑"
    ));
    std::fs::write(files.path("ber"), as_ber(&files.read("today"))).unwrap();
    files.run("openssl pkcs12 -in ber -passin pass:hunter2 -noout");
    for (names, password) in [
        ("today legacy rc2 windows mixed open ber", "hunter2"),
        ("empty empty-legacy", ""),
        ("accents accents-legacy", "pä密🔑"),
    ] {
        for name in names.split(' ') {
            presents(&files, &key_store(name, password), "client sub ca");
            refuses(
                &files,
                &key_store(name, "hunter3"),
                "ssl.keystore.password is wrong",
            );
        }
    }
    refuses(&files, &key_store("today", ""), "set ssl.keystore.password");
}

#[test]
fn key_stores_of_keytool() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         convert p12 PKCS12 -deststorepass hunter2
         convert legacy PKCS12 -deststorepass hunter2 -J-Dkeystore.pkcs12.legacy
         convert jks JKS -deststorepass hunter2
         convert jceks JCEKS -deststorepass hunter2
         convert two JKS -deststorepass hunter2 -destkeypass hunter-ä密"
    ));
    for name in ["p12", "legacy", "jks", "jceks"] {
        // The declared type is Java's default, whatever the file is.
        let settings = key_store(name, "hunter2") + " ssl.keystore.type=JKS";
        presents(&files, &settings, "client sub ca");
        presents(
            &files,
            &(settings + " ssl.key.password=unused"),
            "client sub ca",
        );
        refuses(
            &files,
            &key_store(name, "hunter3"),
            "ssl.keystore.password is wrong",
        );
    }
    let two = |key| key_store("two", "hunter2") + " ssl.key.password=" + key;
    presents(&files, &two("hunter-ä密"), "client sub ca");
    refuses(&files, &two("hunter3"), "ssl.key.password is wrong");
    refuses(&files, &two(""), "set ssl.key.password");
}

#[test]
fn keytool_rewrites_the_stores_that_are_refused() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         p12 rc4 -legacy -certpbe PBE-SHA1-RC4-128
         convert secret JCEKS -deststorepass hunter2
         keytool -genseckey -keyalg AES -keysize 128 -keystore secret -storetype JCEKS \
             -storepass hunter2 -keypass hunter2
         for name in rc4 secret; do
             keytool -importkeystore -srckeystore $name -srcstorepass hunter2 \
                 -destkeystore new-$name -deststorepass hunter2
         done"
    ));
    for name in ["rc4", "secret"] {
        refuses(
            &files,
            &key_store(name, "hunter2"),
            "keytool -importkeystore",
        );
        presents(
            &files,
            &key_store(&format!("new-{name}"), "hunter2"),
            "client sub ca",
        );
    }
}

#[test]
fn of_several_keys_the_broker_gets_one_from_an_issuer_that_it_names() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         self_signed other /CN=Other
         openssl pkcs12 -export -in other.crt -inkey other.key -name other -passout pass:hunter2 -out both
         keytool -genkeypair -keyalg DSA -dname CN=dsa -alias dsa -keystore both -storepass hunter2
         convert both PKCS12 -deststorepass hunter2"
    ));
    let settings = key_store("both", "hunter2") + " ssl.ca.location=@ca.crt";
    let client = load(&files, &settings).unwrap();
    files.run("self_signed stranger /CN=Stranger; self_signed respelt '/CN= oTHER'");
    let shown_to = |issuer| {
        let issuer = certificates(&files, issuer);
        let name = der::Encode::to_der(&Body::of(&issuer[0]).unwrap().subject).unwrap();
        presented(&client, &[&name])
    };
    for (issuer, chain) in [
        ("ca", "client sub ca"),
        ("other", "other"),
        ("respelt", "other"),
    ] {
        assert_eq!(shown_to(issuer), certificates(&files, chain));
    }
    assert_eq!(shown_to("stranger"), []);

    // A store that gives only one half gives the one that fits the other.
    for name in ["client", "other"] {
        let store = key_store("both", "hunter2");
        presents(
            &files,
            &format!("{store} ssl.certificate.location=@{name}.crt"),
            name,
        );
        let chain = name.replace("client", "client sub ca");
        presents(
            &files,
            &format!("{store} ssl.key.location=@{name}.key"),
            &chain,
        );
    }
}

#[test]
fn a_key_finds_its_chain_whatever_a_stores_marks_and_order() {
    let files = Workshop::new(
        "self_signed ca /CN=CA; self_signed retired /CN=CA
         issue client /CN=client ca authorityKeyIdentifier=keyid
         cat retired.crt ca.crt >cas.crt
         p12() { openssl pkcs12 -export -in client.crt -inkey client.key -certfile cas.crt \
             -nomac -keypbe NONE -certpbe NONE -passout pass: \"$@\"; }
         p12 -out by-key; p12 -name client -out by-alias",
    );
    // The identifier of the attribute that ties a key to its certificate, made into another's.
    let key_id = b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x15";
    for name in ["by-key", "by-alias"] {
        presents(&files, &key_store(name, ""), "client ca");
        let mut bytes = files.read(name);
        let on_certificate = bytes.windows(key_id.len()).position(|it| it == key_id);
        bytes[on_certificate.unwrap() + key_id.len() - 1] = 0x7f;
        std::fs::write(files.path(name), bytes).unwrap();
        presents(&files, &key_store(name, ""), "client ca");
    }
    // As a trust store, it vouches for no certificate on a guess that it is the key's.
    let trusted = |name| {
        let settings = config(&files, &format!("ssl.truststore.location=@{name}"));
        store::trusted(&settings.tls.unwrap().trust.unwrap()).ok()
    };
    assert_eq!(trusted("by-alias"), Some(certificates(&files, "client")));
    assert_eq!(trusted("by-key"), None);
}

#[test]
fn encrypted_keys() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         pk8 aes
         pk8 der -outform DER
         pk8 sha1 -v2 aes-128-cbc -v2prf hmacWithSHA1
         pk8 des3 -v2 des3
         pk8 scrypt -scrypt -scrypt_N 256
         for scheme in SHA1-3DES SHA1-RC2-40 MD5-DES SHA1-DES SHA1-RC4-128; do
             pk8 $scheme -v1 PBE-$scheme $old
         done
         for cipher in aes128 aes192 aes256 des-ede3-cbc des; do
             openssl ec -in client.key -$cipher -passout pass:hunter2 -out $cipher $old
         done
         pk8 plain-der -nocrypt -outform DER
         cat SHA1-3DES client.crt sub.crt >java.pem
         openssl pkcs8 -topk8 -in SHA1-RC4-128 -passin pass:hunter2 -passout pass:hunter2 -out again $old"
    ));
    let names = "aes der sha1 des3 scrypt SHA1-3DES SHA1-RC2-40 MD5-DES SHA1-DES \
                 aes128 aes192 aes256 des-ede3-cbc des again";
    for name in names.split_whitespace() {
        presents(&files, &key_file(name, "hunter2"), "client");
        refuses(
            &files,
            &key_file(name, "hunter3"),
            "ssl.key.password is wrong",
        );
        refuses(&files, &key_file(name, ""), "set ssl.key.password");
    }
    presents(&files, &key_file("plain-der", ""), "client");
    let java = "ssl.keystore.location=@java.pem ssl.key.password=hunter2";
    presents(&files, java, "client sub");
    refuses(
        &files,
        &key_file("SHA1-RC4-128", "hunter2"),
        "openssl pkcs8 -topk8",
    );
}

#[test]
fn trust_stores_vouch_for_what_they_do_in_java() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         add() {{ name=$1; shift; keytool -importcert -file ca.crt -keystore $name -storepass hunter2 \"$@\"; }}
         add jks -storetype JKS
         add p12
         add legacy -J-Dkeystore.pkcs12.legacy
         add open -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE
         openssl pkcs12 -export -nokeys -in issuers.crt -passout pass:hunter2 -out unmarked
         convert keys JKS -deststorepass hunter2 -destkeypass another"
    ));
    let settings = |name, password| {
        format!("ssl.truststore.location=@{name} ssl.truststore.password={password}")
    };
    for (name, password, trusted) in [
        ("jks", "hunter2", "ca"),
        ("jks", "", "ca"),
        ("p12", "hunter2", "ca"),
        ("legacy", "hunter2", "ca"),
        ("open", "", "ca"),
        ("open", "changeit", "ca"),
        ("unmarked", "hunter2", "ca sub"),
        ("keys", "hunter2", "client"),
        ("today", "hunter2", "client"),
    ] {
        let source = config(&files, &settings(name, password)).tls.unwrap().trust;
        let found = store::trusted(&source.unwrap());
        assert_eq!(found, Ok(certificates(&files, trusted)), "{name}");
    }
    refuses(
        &files,
        &settings("jks", "hunter3"),
        "ssl.truststore.password is wrong",
    );
    refuses(&files, &settings("p12", ""), "set ssl.truststore.password");
    // People name their trust store as the key store too, which Java lets pass.
    let both = settings("p12", "hunter2") + " " + &key_store("p12", "hunter2");
    let client = load(&files, &both).unwrap();
    assert!(
        !client
            .client_config()
            .unwrap()
            .client_auth_cert_resolver
            .has_certs()
    );
    Server::new(&files, "client sub").is_accepted(&client, "client");
}

#[test]
fn typed_calls_open_stores_too() {
    let files = Workshop::new(&format!("{CLIENT} pk8 sealed"));
    let base = Config::builder()
        .properties("bootstrap.servers=localhost\nsecurity.protocol=SSL")
        .tls_trust_store(files.path("today"), "hunter2");
    let store = base.clone().tls_key_store(files.path("today"), "hunter2");
    let pem = base.tls_key_password("hunter2");
    let pem = pem.tls_identity_files(files.path("client.crt"), files.path("sealed"));
    for (builder, chain) in [(store, "client sub ca"), (pem, "client")] {
        assert!(!format!("{builder:?}").contains("hunter2"));
        let client = Tls::new(&builder.build().unwrap().tls.unwrap()).unwrap();
        assert_eq!(presented(&client, &[]), certificates(&files, chain));
        Server::new(&files, "client").is_accepted(&client, "client");
    }
}

#[test]
fn a_change_to_what_a_stores_integrity_check_covers_is_refused() {
    let files = Workshop::new(&format!(
        "{CLIENT}
         p12 open -keypbe NONE -certpbe NONE
         convert jks JKS -deststorepass hunter2"
    ));
    // The end of an issuer's signature, which nothing else here would miss.
    let ca = &certificates(&files, "ca")[0];
    for name in ["open", "jks"] {
        let mut bytes = files.read(name);
        let start = bytes.windows(ca.len()).position(|it| it == &ca[..]);
        bytes[start.unwrap() + ca.len() - 1] ^= 1;
        std::fs::write(files.path(name), bytes).unwrap();
        refuses(
            &files,
            &key_store(name, "hunter2"),
            "or the file is damaged",
        );
    }
}
