//! Each form of a broker's certificate that is admitted, and its forged twins.

use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::UnixTime;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

use super::*;
use crate::net::tls::Roots;
use crate::net::tls::verify::{Trust, Verifier};

pub(super) const HOST: &str = "kafka.example.test";
pub(super) const NO_NAME_CHECK: &str = "ssl.endpoint.identification.algorithm=";

/// The forger has the same names as the real thing, and keys of its own.
const FORMS_SCRIPT: &str = "
    cn=/O=Shop/CN=kafka.example.test san=subjectAltName=DNS:kafka.example.test ca=basicConstraints=CA:TRUE
    for p in '' forged-; do
        self_signed ${p}ca /CN=CA
        issue ${p}sub /CN=Sub ${p}ca $ca
        self_signed ${p}self $cn
        self_signed ${p}self-named /CN=broker -addext $san
        issue ${p}v1 $cn ${p}ca
        issue ${p}v1-deep $cn ${p}sub
        issue ${p}common-name $cn ${p}ca subjectAltName=IP:10.0.0.1
        issue ${p}marked-ca /CN=broker ${p}ca $san $ca
        issue ${p}policy /CN=broker ${p}ca $san certificatePolicies=critical,1.2.3.4
        issue ${p}partial /CN=broker ${p}ca 'subjectAltName=DNS:kaf*.example.test'
        issue ${p}leaf-alone /CN=broker ${p}sub $san
        issue ${p}uuid $cn ${p}ca 2.25.329800735698586629295641978511506172918=ASN1:NULL
        issue ${p}critical /CN=broker ${p}ca $san 1.2.3.4=critical,ASN1:NULL
        DIGEST=sha1 issue ${p}sha1 /CN=broker ${p}ca $san
        key ${p}p521 -algorithm EC -pkeyopt ec_paramgen_curve:P-521
        issue ${p}p521 /CN=broker ${p}ca $san
        key ${p}rsa-v1 -algorithm RSA
        issue ${p}rsa-v1 $cn ${p}ca
    done";

/// What the broker presents, and the certificate that the client trusts.
const FORMS: [(&str, &str); 14] = [
    ("self", "self"),
    ("self-named", "self-named"),
    ("v1", "ca"),
    ("v1-deep sub", "ca"),
    ("rsa-v1 ca", "ca"),
    ("common-name", "ca"),
    ("marked-ca", "ca"),
    ("policy", "ca"),
    ("partial", "ca"),
    ("leaf-alone", "leaf-alone"),
    ("uuid", "ca"),
    ("critical", "critical"),
    ("sha1", "sha1"),
    ("p521", "ca"),
];

pub(super) fn trusting(files: &Workshop, name: &str, more: &str) -> Tls {
    load(files, &format!("ssl.ca.location=@{name}.crt {more}")).unwrap()
}

pub(super) fn with_trust(files: &Workshop, trust: Option<Trust>) -> Tls {
    Tls {
        roots: Roots::System(Arc::new(trust.unwrap())),
        ..trusting(files, "ca", "")
    }
}

#[test]
fn each_form_is_accepted_for_its_host_alone_unless_names_are_not_checked() {
    let files = &Workshop::new(FORMS_SCRIPT);
    for (chain, trusted) in FORMS {
        println!("{chain}");
        let (server, client) = (Server::new(files, chain), trusting(files, trusted, ""));
        server.is_accepted(&client, HOST);
        for other in [
            "other.example.test",
            "kafka.example.test.evil.test",
            "127.0.0.1",
        ] {
            server.is_refused(&client, other, "is for another host name");
            server.is_accepted(&trusting(files, trusted, NO_NAME_CHECK), other);
        }
    }
}

#[test]
fn a_twin_from_a_forgers_ca_is_refused() {
    let files = &Workshop::new(FORMS_SCRIPT);
    for (chain, trusted) in FORMS {
        println!("{chain}");
        let forged = format!("forged-{}", chain.replace(' ', " forged-"));
        let leaf = forged.split(' ').next().unwrap();
        for more in ["", NO_NAME_CHECK] {
            let client = trusting(files, trusted, more);
            // Also with the real certificates behind it, which are public.
            for chain in [forged.clone(), format!("{leaf} {chain} sub ca")] {
                Server::new(files, &chain).is_refused(&client, HOST, "the broker's certificate");
            }
        }
    }
}

#[test]
fn the_real_certificate_is_refused_from_one_who_lacks_its_key() {
    let files = &Workshop::new(FORMS_SCRIPT);
    for (chain, trusted) in FORMS {
        println!("{chain}");
        let key = format!("forged-{}", chain.split(' ').next().unwrap());
        let thief = Server::signing_with(files, certificates(files, chain), &key);
        for more in ["", NO_NAME_CHECK] {
            let client = trusting(files, trusted, more);
            thief.is_refused(&client, HOST, "did not sign the handshake");
        }
    }
}

/// Signs as a key for RSA-PSS alone does, which rustls has no signer for.
#[derive(Debug)]
struct AsPss<T: ?Sized>(Box<T>);

const RSA_PSS_PSS_SHA256: u16 = 0x0809;

impl SigningKey for AsPss<Arc<dyn SigningKey>> {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        assert!(offered.contains(&RSA_PSS_PSS_SHA256.into()));
        Some(Box::new(AsPss(
            self.0.choose_scheme(&[SignatureScheme::RSA_PSS_SHA256])?,
        )))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl Signer for AsPss<dyn Signer> {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        self.0.sign(message)
    }

    fn scheme(&self) -> SignatureScheme {
        RSA_PSS_PSS_SHA256.into()
    }
}

#[test]
fn a_key_for_rsa_pss_alone_must_sign_the_handshake_too() {
    let files = &Workshop::new(
        "self_signed ca /CN=CA
         key pss -algorithm RSA-PSS; key thief -algorithm RSA
         issue pss /CN=broker ca subjectAltName=DNS:kafka.example.test
         openssl rsa -in pss.key -traditional | sed s/RSA-PSS/RSA/ >owner.key",
    );
    let signed_by = |key| {
        let mut server = Server::signing_with(files, certificates(files, "pss"), key);
        server.0.key = Arc::new(AsPss(Box::new(server.0.key)));
        server.handshake(&trusting(files, "ca", ""), HOST, &rustls::version::TLS13)
    };
    assert_eq!(signed_by("owner"), Ok(()));
    assert!(
        signed_by("thief")
            .unwrap_err()
            .message()
            .contains("did not sign the handshake")
    );
}

fn verify(
    files: &Workshop,
    trusted: &str,
    chain: &[CertificateDer<'_>],
    now: UnixTime,
) -> Result<()> {
    let verifier = Verifier {
        trust: Arc::new(Trust::configured(certificates(files, trusted), Vec::new).unwrap()),
        algorithms: default_provider().signature_verification_algorithms,
        verify_hostname: false,
    };
    let host = HOST.try_into().unwrap();
    let verified = verifier.verify_server_cert(&chain[0], &chain[1..], &host, &[], now);
    verified.map(drop).map_err(|cause| explain(&cause))
}

#[test]
fn each_form_is_refused_outside_its_dates() {
    let files = &Workshop::new(FORMS_SCRIPT);
    for (chain, trusted) in FORMS {
        let chain = certificates(files, chain);
        for (days, why) in [(-1, "is not valid yet"), (31, "has expired")] {
            let seconds = UnixTime::now()
                .as_secs()
                .saturating_add_signed(days * 86_400);
            let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
            let error = verify(files, trusted, &chain, now).unwrap_err();
            assert!(error.message().contains(why), "{error}");
        }
    }
}

/// This covers the fields that restating drops, which the issuer's signature must still bind.
#[test]
fn a_change_to_any_byte_of_a_certificate_is_refused() {
    let files = &Workshop::new(FORMS_SCRIPT);
    let mut rng = fastrand::Rng::with_seed(17);
    for (name, trusted) in FORMS {
        let mut chain = certificates(files, name);
        assert_eq!(verify(files, trusted, &chain, UnixTime::now()), Ok(()));
        let real = chain[0].to_vec();
        for at in 0..real.len() {
            let mut changed = real.clone();
            changed[at] ^= rng.u8(1..);
            chain[0] = changed.into();
            let verified = verify(files, trusted, &chain, UnixTime::now());
            assert!(verified.is_err(), "{name}, byte {at}");
        }
    }
}

#[test]
fn a_system_root_vouches_only_on_rustls_terms() {
    let files = &Workshop::new(FORMS_SCRIPT);
    for (chain, trusted) in FORMS {
        println!("{chain}");
        let client = with_trust(files, Trust::system(certificates(files, trusted)));
        let server = Server::new(files, chain);
        match chain {
            "p521" => server.is_accepted(&client, HOST),
            "leaf-alone" | "sha1" => server.is_refused(&client, HOST, "is not trusted"),
            "critical" => server.is_refused(&client, HOST, "critical extension"),
            _ => server.is_refused(&client, HOST, "a system root is not enough"),
        }
    }
}

#[test]
fn a_copy_of_the_systems_bundle_makes_no_root_a_chosen_one() {
    let files = &Workshop::new(FORMS_SCRIPT);
    let leaves = FORMS.map(|(chain, _)| chain.split(' ').next().unwrap());
    let others = leaves.map(|leaf| format!("forged-{leaf} {leaf}")).join(" ");
    let bundle = |names: &str| certificates(files, names);
    let (with_ca, server) = (format!("{others} ca"), Server::new(files, "v1"));
    // Not the broker's own certificate, which would be trusted as it is.
    let [others, with_ca] = [others, with_ca].map(|names| names.replace(" v1 ", " "));
    let client = |configured: &str, system: &str| {
        with_trust(
            files,
            Trust::configured(bundle(configured), || bundle(system)),
        )
    };

    server.is_refused(
        &client(&with_ca, &with_ca),
        HOST,
        "a system root is not enough",
    );
    // Bundles differ in which issue of a root they have.
    files.run("cp ca.key reissued.key; self_signed reissued /CN=CA");
    let with_reissued = format!("{others} reissued");
    let client_of_reissued = client(&with_reissued, &with_ca);
    server.is_refused(&client_of_reissued, HOST, "a system root is not enough");
    // The user added the CA to the bundle, or named it alone though the system has it too.
    server.is_accepted(&client(&with_ca, &others), HOST);
    server.is_accepted(&client("ca", &with_ca), HOST);
}

#[test]
fn names_count_on_javas_terms() {
    let files = Workshop::new(
        "self_signed ca /CN=CA
         issue shadowed /CN=kafka.example.test ca subjectAltName=DNS:other.example.test
         issue address /CN=127.0.0.1 ca
         issue marked /CN=broker ca subjectAltName=IP:127.0.0.1,IP:::1 basicConstraints=CA:TRUE
         issue two /CN=first.test/CN=Last.Test ca
         issue wild '/CN=*.kafka' ca
         issue encoded '/CN=xn--*-kva.test' ca
         issue star '/CN=*' ca",
    );
    let client = trusting(&files, "ca", "");
    for (name, host, refusal) in [
        (
            "shadowed",
            HOST,
            Some("it names DNS:other.example.test, not"),
        ),
        ("address", "127.0.0.1", Some("only as its common name")),
        ("marked", "127.0.0.1", None),
        ("marked", "::1", None),
        ("marked", "127.0.0.2", Some("IP:127.0.0.1")),
        ("two", "last.test.", None),
        ("two", "first.test", Some("CN=Last.Test")),
        ("wild", "broker-0.kafka", None),
        ("wild", "a.b.kafka", Some("another host")),
        ("wild", "kafka", Some("another host")),
        ("encoded", "xn--bcher-kva.test", Some("another host")),
        ("star", "kafka", Some("another host")),
    ] {
        println!("{name} {host}");
        let server = Server::new(&files, name);
        match refusal {
            Some(why) => server.is_refused(&client, host, why),
            None => server.is_accepted(&client, host),
        }
    }
}

#[test]
fn what_is_unsafe_is_refused_with_a_way_out_that_works() {
    let files = Workshop::new(
        "self_signed ca /CN=CA
         key weak -algorithm RSA -pkeyopt rsa_keygen_bits:1024
         self_signed weak /CN=Weak
         cat ca.crt weak.crt >both.crt
         DIGEST=sha1 issue sha1 /CN=kafka.example.test ca
         issue by-weak /CN=kafka.example.test weak
         issue client /CN=kafka.example.test ca extendedKeyUsage=clientAuth
         issue authority /CN=kafka.example.test ca basicConstraints=CA:TRUE keyUsage=keyCertSign
         issue critical /CN=kafka.example.test ca 1.2.3.4=critical,ASN1:NULL",
    );
    for (name, why) in [
        ("sha1", "such as SHA-1"),
        ("by-weak", "under 2048 bits"),
        ("client", "lacks serverAuth"),
        ("authority", "digitalSignature"),
        ("critical", "critical extension"),
    ] {
        let (server, client) = (Server::new(&files, name), trusting(&files, "both", ""));
        server.is_refused(&client, HOST, why);
        server.is_refused(&client, HOST, "add the broker's own certificate");
        server.is_accepted(&trusting(&files, name, ""), HOST);
    }
}

#[test]
fn trust_is_read_from_der_a_folder_and_openssls_trusted_blocks() {
    let files = Workshop::new(
        "self_signed ca /CN=CA
         self_signed other /CN=Other
         issue broker /CN=kafka.example.test ca
         trusted() { name=$1; shift; openssl x509 -in ca.crt -trustout \"$@\" | cat other.crt - >$name; }
         trusted bare
         trusted servers -addtrust serverAuth -addreject emailProtection -setalias ours
         trusted mail -addtrust emailProtection
         trusted banned -addreject serverAuth
         cat ca.crt banned >banned-twin
         openssl x509 -in ca.crt -outform DER -out der
         sed 's/$/\\r/' ca.crt | iconv -t UTF-16 >notepad
         mkdir folder; cp other.crt ca.crt der ca.key folder",
    );
    let client = |name| load(&files, &format!("ssl.ca.location=@{name}")).unwrap();
    let server = Server::new(&files, "broker");
    for name in ["bare", "servers", "der", "notepad", "folder"] {
        server.is_accepted(&client(name), HOST);
    }
    for name in ["mail", "banned", "banned-twin"] {
        server.is_refused(&client(name), HOST, "is not trusted");
    }
}
