//! Which certificates may issue a broker's, and for what.

use der::asn1::{AnyRef, BitString};
use der::{Decode, Encode, Tag};
use rustls::SignatureScheme;

use super::brokers::{HOST, NO_NAME_CHECK, trusting, with_trust};
use super::*;
use crate::net::tls::certificate::{Body, Signed};
use crate::net::tls::verify::Trust;

#[test]
fn only_a_version_3_ca_that_may_sign_is_an_intermediate() {
    let files = Workshop::new(
        "self_signed ca /CN=CA
         issue v1 /CN=V1 ca
         issue plain /CN=Plain ca basicConstraints=CA:FALSE
         issue last /CN=Last ca basicConstraints=CA:TRUE,pathlen:0
         issue deep /CN=Deep last basicConstraints=CA:TRUE
         issue signer /CN=Signer ca basicConstraints=CA:TRUE keyUsage=digitalSignature,cRLSign
         issue below /CN=Below signer basicConstraints=CA:TRUE
         issue garbled /CN=Garbled ca basicConstraints=CA:TRUE 2.5.29.15=DER:0500
         for issuer in v1 plain deep signer below garbled; do
             issue old-by-$issuer /CN=kafka.example.test $issuer
             issue new-by-$issuer /CN=broker $issuer subjectAltName=DNS:kafka.example.test
         done",
    );
    for (issuers, why) in [
        ("v1", "not marked as a CA"),
        ("plain", "not marked as a CA"),
        ("deep last", "longer than its CA allows"),
        ("signer", "lacks keyCertSign"),
        ("below signer", "lacks keyCertSign"),
        ("garbled", "lacks keyCertSign"),
    ] {
        for (leaf, more) in [("old", ""), ("new", ""), ("old", NO_NAME_CHECK)] {
            let name = format!("{leaf}-by-{}", issuers.split(' ').next().unwrap());
            let server = Server::new(&files, &format!("{name} {issuers}"));
            server.is_refused(&trusting(&files, "ca", more), HOST, why);
            let system = with_trust(&files, Trust::system(certificates(&files, "ca")));
            server.is_refused(&system, HOST, why);
            // The way out that the message gives.
            server.is_accepted(&trusting(&files, &name, more), HOST);
        }
    }
}

#[test]
fn a_common_name_does_not_escape_name_constraints() {
    let files = Workshop::new(
        "only='nameConstraints=critical,permitted;DNS:inside.test'
         self_signed bound /CN=Bound -addext $only
         self_signed ca /CN=CA
         issue sub /CN=Sub ca basicConstraints=CA:TRUE $only
         for issuer in bound sub; do
             issue in-$issuer /CN=kafka.inside.test $issuer
             issue out-$issuer /CN=kafka.example.test $issuer
         done",
    );
    for (issuer, trusted) in [("bound", "bound"), ("sub", "ca")] {
        let client = trusting(&files, trusted, "");
        let server = |side| Server::new(&files, &format!("{side}-{issuer} {issuer}"));
        server("in").is_accepted(&client, "kafka.inside.test");
        server("out").is_refused(&client, HOST, "may not issue certificates for that name");
    }
}

#[test]
fn constraints_bind_a_common_name_however_it_is_written_and_however_many_they_are() {
    let files = Workshop::new(
        "many=$(seq -s, -f 'permitted;DNS:t%g.test' 300)
         self_signed many /CN=Many -addext nameConstraints=critical,$many
         self_signed barred /CN=Barred -addext 'nameConstraints=excluded;DNS:example.test'
         issue sub /CN=Sub many basicConstraints=CA:TRUE
         for issuer in many barred sub; do
             issue in-$issuer /CN=t300.test $issuer
             issue plain-$issuer /CN=kafka.example.test $issuer
             issue upper-$issuer /CN=KAFKA.Example.Test $issuer
             issue wild-$issuer '/CN=k*.example.test' $issuer
             issue second-$issuer /CN=t1.test/CN=kafka.example.test $issuer
             issue beside-$issuer /CN=kafka.example.test $issuer subjectAltName=IP:10.0.0.1
             issue marked-$issuer /CN=kafka.example.test $issuer basicConstraints=CA:TRUE
         done",
    );
    for (issuer, trusted) in [("many", "many"), ("barred", "barred"), ("sub", "many")] {
        let client = trusting(&files, trusted, "");
        let server = |form| Server::new(&files, &format!("{form}-{issuer} {issuer}"));
        server("in").is_accepted(&client, "t300.test");
        for form in ["plain", "upper", "wild", "second", "beside", "marked"] {
            for host in [HOST, "KAFKA.example.test."] {
                server(form).is_refused(&client, host, "may not issue certificates for that name");
            }
        }
    }
}

#[test]
fn a_constrained_ca_does_not_pass_for_the_host_in_its_own_common_name() {
    let files = Workshop::new(
        "only='nameConstraints=critical,permitted;DNS:inside.test'
         self_signed bound /CN=kafka.example.test -addext $only
         self_signed ca /CN=CA
         issue sub /CN=kafka.example.test ca basicConstraints=CA:TRUE $only",
    );
    for (own, trusted) in [("bound", "bound"), ("sub", "ca")] {
        Server::new(&files, own).is_refused(&trusting(&files, trusted, ""), HOST, "names no host");
    }
}

#[test]
fn a_wildcard_does_not_reach_an_excluded_name() {
    let files = Workshop::new(
        "self_signed ca /CN=CA -addext 'nameConstraints=critical,excluded;DNS:kafka.example.test'
         issue common '/CN=*.example.test' ca
         issue whole /CN=broker ca 'subjectAltName=DNS:*.example.test'
         issue partial /CN=broker ca 'subjectAltName=DNS:k*.example.test'",
    );
    let client = trusting(&files, "ca", "");
    Server::new(&files, "common").is_accepted(&client, "other.example.test");
    for name in ["common", "whole", "partial"] {
        for host in [HOST, "KAFKA.example.test."] {
            Server::new(&files, name).is_refused(&client, host, "cannot be accepted");
        }
    }
}

#[test]
fn chains_that_only_java_accepts_are_refused_with_a_way_out_that_works() {
    let files = Workshop::new(
        "self_signed ca /CN=CA
         ca=basicConstraints=CA:TRUE san=subjectAltName=DNS:kafka.example.test
         issue policy /CN=policy ca $ca certificatePolicies=critical,1.2.3.4
         issue directory /CN=directory ca $ca 'nameConstraints=permitted;dirName:shop' [shop] O=Shop
         issue domain /CN=domain ca $ca 'nameConstraints=permitted;DNS:example.test'
         issue by-policy /CN=broker policy $san
         issue by-directory /O=Shop/CN=broker directory $san
         issue by-domain /CN=broker domain 'subjectAltName=DNS:k*.example.test'",
    );
    for issuer in ["policy", "directory", "domain"] {
        let name = format!("by-{issuer}");
        let server = Server::new(&files, &format!("{name} {issuer}"));
        let way_out = "add the broker's own certificate";
        server.is_refused(&trusting(&files, "ca", ""), HOST, way_out);
        server.is_accepted(&trusting(&files, &name, ""), HOST);
    }
}

/// Each of `NOT_CAS` issues a certificate that rustls takes, and one that only Java's terms could.
const ISSUERS_SCRIPT: &str = "
    self_signed ca /CN=CA
    issue false /CN=false ca basicConstraints=CA:FALSE
    issue unmarked /CN=unmarked ca subjectAltName=DNS:unmarked
    issue signer /CN=signer ca basicConstraints=CA:TRUE keyUsage=digitalSignature
    issue v1 /CN=v1 ca
    for issuer in false unmarked signer v1; do
        issue new-by-$issuer /CN=broker $issuer subjectAltName=DNS:kafka.example.test
        issue old-by-$issuer /CN=kafka.example.test $issuer
    done\n";
const NOT_CAS: [&str; 3] = ["false", "unmarked", "signer"];

#[test]
fn in_a_file_a_folder_or_the_system_a_certificate_that_is_no_ca_vouches_for_no_other() {
    let files = &Workshop::new(&format!(
        "{ISSUERS_SCRIPT} mkdir folder; cp false.crt unmarked.crt signer.crt v1.crt folder"
    ));
    let clients = |name| {
        [
            trusting(files, name, ""),
            load(files, "ssl.ca.location=@folder").unwrap(),
            with_trust(files, Trust::system(certificates(files, name))),
        ]
    };
    for issuer in NOT_CAS {
        Server::new(files, issuer).is_accepted(&trusting(files, issuer, ""), issuer);
        for client in clients(issuer) {
            for chain in ["new-by-X", "old-by-X", "new-by-X X"] {
                let server = Server::new(files, &chain.replace('X', issuer));
                server.is_refused(&client, HOST, "is not a CA");
            }
        }
    }
    for client in clients("v1") {
        Server::new(files, "new-by-v1").is_accepted(&client, HOST);
    }
}

#[test]
fn a_self_signed_certificate_that_is_no_ca_vouches_for_itself_as_a_system_root() {
    let files = &Workshop::new(
        "san=subjectAltName=DNS:kafka.example.test
         self_signed own /CN=own -config /dev/null -addext basicConstraints=CA:FALSE -addext $san
         self_signed ca /CN=CA; issue twin /CN=own own $san",
    );
    let client = with_trust(files, Trust::system(certificates(files, "own")));
    Server::new(files, "own").is_accepted(&client, HOST);
    Server::new(files, "twin").is_refused(&client, HOST, "is not a CA");
}

#[test]
fn an_issuer_is_found_beside_its_twin_that_may_not_sign() {
    let files = &Workshop::new(
        "self_signed ca /CN=CA -config /dev/null -addext basicConstraints=CA:TRUE,pathlen:2147483647
         issue sub /CN=Sub ca basicConstraints=CA:TRUE keyUsage=keyCertSign
         cp sub.key twin.key
         issue twin /CN=Sub ca basicConstraints=CA:TRUE keyUsage=digitalSignature
         issue broker /CN=broker sub subjectAltName=DNS:kafka.example.test",
    );
    Server::new(files, "broker twin sub").is_accepted(&trusting(files, "ca", ""), HOST);
}

#[test]
fn a_nameless_issuer_and_a_repeated_extension_are_refused() {
    let files = &Workshop::new(
        "self_signed ca /CN=CA; self_signed nameless /
         san=subjectAltName=DNS:kafka.example.test
         issue by-nameless /CN=broker nameless $san
         issue broker /CN=broker ca $san",
    );
    Server::new(files, "by-nameless").is_refused(
        &trusting(files, "nameless", ""),
        HOST,
        "is not a CA",
    );

    // OpenSSL will not write one twice, so the CA's key signs a body that is put together here.
    let (broker, ca) = (
        certificates(files, "broker").remove(0),
        Server::new(files, "ca").0.key,
    );
    let with_copies = |count| {
        let mut body = Body::of(&broker).unwrap();
        body.extensions = Some(vec![body.extensions.unwrap()[0].clone(); count]);
        let body = body.to_der().unwrap();
        let signer = ca
            .choose_scheme(&[SignatureScheme::ECDSA_NISTP256_SHA256])
            .unwrap();
        let signature = BitString::from_bytes(&signer.sign(&body).unwrap()).unwrap();
        let algorithm = Signed::from_der(&broker)
            .unwrap()
            .algorithm
            .to_der()
            .unwrap();
        let fields = [body, algorithm, signature.to_der().unwrap()].concat();
        let signed = AnyRef::new(Tag::Sequence, &fields)
            .unwrap()
            .to_der()
            .unwrap();
        Server::signing_with(files, vec![signed.into()], "broker")
    };
    with_copies(1).is_accepted(&trusting(files, "ca", ""), HOST);
    with_copies(2).is_refused(&trusting(files, "ca", ""), HOST, "not well-formed");
}

#[test]
fn rsa_pss_is_checked_with_the_salt_that_a_certificate_names() {
    let files = &Workshop::new(
        "key rsa -algorithm RSA; key pss -algorithm RSA-PSS; key forged -algorithm RSA
         for ca in ca rsa pss forged; do self_signed $ca /CN=CA; done
         issue leaf /CN=broker rsa subjectAltName=DNS:kafka.example.test
         sign() {
             cp leaf.key $1-$2-$3.key
             openssl x509 -req -in leaf.csr -extfile leaf.ext -CA $1.crt -CAkey $1.key -$2 \
                 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:$3 -out $1-$2-$3.crt
         }
         sign rsa sha256 max; sign rsa sha384 20; sign rsa sha512 digest; sign pss sha256 max
         sign pss sha256 digest; sign forged sha256 max; sign rsa sha1 max",
    );
    for name in
        "rsa-sha256-max rsa-sha384-20 rsa-sha512-digest pss-sha256-max pss-sha256-digest".split(' ')
    {
        println!("{name}");
        let (server, ca) = (Server::new(files, name), &name[..3]);
        server.is_accepted(&trusting(files, ca, ""), HOST);
        server.is_accepted(
            &with_trust(files, Trust::system(certificates(files, ca))),
            HOST,
        );
    }
    let client = trusting(files, "rsa", "");
    Server::new(files, "forged-sha256-max").is_refused(&client, HOST, "is not trusted");
    Server::new(files, "rsa-sha1-max").is_refused(&client, HOST, "such as SHA-1");
}

#[cfg(feature = "keystore")]
#[test]
fn in_a_store_a_certificate_that_is_no_ca_vouches_for_itself_alone() {
    let files = &Workshop::new(&format!(
        "{ISSUERS_SCRIPT}
         for name in false unmarked signer v1; do
             openssl pkcs12 -export -in $name.crt -inkey $name.key -passout pass: -out $name.p12
         done"
    ));
    let client = |name| load(files, &format!("ssl.truststore.location=@{name}.p12")).unwrap();
    for form in ["new", "old"] {
        for issuer in NOT_CAS {
            Server::new(files, issuer).is_accepted(&client(issuer), issuer);
            let server = Server::new(files, &format!("{form}-by-{issuer} {issuer}"));
            server.is_refused(&client(issuer), HOST, "is not a CA");
        }
        // Version 1 has no way to say that it is a CA, and Java takes it for one.
        Server::new(files, &format!("{form}-by-v1")).is_accepted(&client("v1"), HOST);
    }
}
