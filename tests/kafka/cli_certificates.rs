//! The command, with certificates and stores as `openssl` and `keytool` make them, against a
//! broker that has a listener for each.

use std::fs;

use testbed::{Cluster, Workshop, wait_until};

use crate::cli::{Running, batchwright, run, values};

const SCRIPT: &str = "
    san=subjectAltName=DNS:localhost
    self_signed ca /CN=CA
    key self -algorithm RSA; self_signed self /CN=localhost
    self_signed forged /CN=localhost
    issue v1 /CN=localhost ca
    issue common /CN=localhost ca extendedKeyUsage=serverAuth
    key p521 -algorithm EC -pkeyopt ec_paramgen_curve:P-521; issue p521 /CN=broker ca $san
    DIGEST=sha1 issue sha1 /CN=broker ca $san
    key weak -algorithm RSA -pkeyopt rsa_keygen_bits:1024; issue weak /CN=broker ca $san
    issue signer /CN=Signer ca basicConstraints=CA:TRUE keyUsage=digitalSignature
    issue unvouched /CN=broker signer $san
    issue pss /CN=broker self $san
    openssl x509 -req -in pss.csr -extfile pss.ext -CA self.crt -CAkey self.key \
        -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max -out pss.crt
    for name in self v1 common p521 sha1 weak unvouched pss; do cat $name.key $name.crt >$name.pem; done
    cat signer.crt >>unvouched.pem
    keytool -genkeypair -keyalg RSASSA-PSS -keysize 2048 -dname CN=localhost -keystore pss.p12 -storepass hunter2
    keytool -genkeypair -keyalg DSA -dname CN=localhost -keystore dsa.p12 -storepass hunter2

    issue client /CN=client ca
    p12() { openssl pkcs12 -export -in $1.crt -inkey $1.key -passout pass:hunter2 -out $2 $3; }
    p12 client client.p12; p12 client legacy.p12 -legacy; p12 forged stranger.p12
    keytool -importkeystore -srckeystore client.p12 -srcstorepass hunter2 -srcalias 1 \
        -destkeystore client.jks -deststoretype JKS -deststorepass hunter2 -destkeypass hunter3
    keytool -importcert -file ca.crt -keystore trust.jks -storetype JKS -storepass hunter2
    keytool -importcert -file ca.crt -keystore trust.p12 -storepass hunter2
    openssl pkcs8 -topk8 -in client.key -passout pass:hunter2 -out pbes2.key
    openssl pkcs8 -topk8 -in client.key -passout pass:hunter2 -v1 PBE-SHA1-3DES | cat - client.crt >3des.pem
    openssl x509 -in ca.crt -trustout -addtrust serverAuth -out trusted.pem";

const CA: &str = "ssl.ca.location=@ca.crt";

struct Rig {
    kafka: Cluster,
    files: Workshop,
    topic: String,
}

impl Rig {
    fn start() -> Self {
        let files = Workshop::new(SCRIPT);
        let pem = |name| format!("ssl.keystore.type=PEM ssl.keystore.location=@{name}.pem");
        let tls12 = |name| pem(name) + " ssl.enabled.protocols=TLSv1.2";
        let mutual = " ssl.client.auth=required ssl.truststore.location=@trust.jks";
        let dsa = "ssl.keystore.location=@dsa.p12 ssl.keystore.password=hunter2";
        let plain = [
            "self",
            "v1",
            "common",
            "p521",
            "sha1",
            "weak",
            "unvouched",
            "pss",
        ]
        .map(|name| (name, pem(name)));
        let others = [
            ("v1_tls12", tls12("v1")),
            ("p521_tls12", tls12("p521")),
            ("mutual", pem("v1") + mutual),
            ("mutual_tls12", tls12("v1") + mutual),
            (
                "optional",
                pem("v1") + &mutual.replace("required", "requested"),
            ),
            ("dsa", dsa.to_owned()),
            ("pss_key", dsa.replace("dsa", "pss")),
        ];
        let mut builder = Cluster::builder().property("num.network.threads", "1");
        for (name, settings) in plain.into_iter().chain(others) {
            builder = builder.tls_listener(name, &files.settings(&settings));
        }
        let kafka = builder.start();
        Self {
            topic: kafka.new_topic("certificates", 1, &[]),
            kafka,
            files,
        }
    }

    fn command(&self, listener: &str, settings: &str) -> std::process::Command {
        let file = self.files.path("client.properties");
        let settings = self
            .files
            .settings(&format!("security.protocol=SSL {settings}"));
        fs::write(&file, settings).unwrap();
        let (address, topic) = (self.kafka.tls_address(listener), &self.topic);
        let arguments = format!("produce -vv --bootstrap-server {address} --topic {topic}");
        let mut command = batchwright(&self.kafka, &arguments);
        command.arg("--command-config").arg(file);
        command
    }

    #[track_caller]
    fn delivers(&self, listener: &str, settings: &str) {
        let line = format!("{listener} {settings}");
        let done = run(&mut self.command(listener, settings), &line).ended(0, &[]);
        assert!(!done.stderr.contains("hunter"), "{}", done.stderr);
        assert_eq!(values(&self.kafka, &self.topic).last(), Some(&line));
    }

    #[track_caller]
    fn refuses(&self, listener: &str, settings: &str, why: &str) {
        let done = run(&mut self.command(listener, settings), "refused").ended(1, &[]);
        let last = done.stderr.lines().last().unwrap();
        assert!(last.starts_with("error: ") && last.contains(why), "{last}");
        assert!(!done.stderr.contains("hunter"), "{}", done.stderr);
    }
}

/// One story, as the broker is its own.
#[test]
fn certificates_and_stores_that_java_takes() {
    let rig = Rig::start();
    brokers_certificates(&rig);
    clients_stores(&rig);
    rotation(&rig);
}

fn brokers_certificates(rig: &Rig) {
    rig.delivers(
        "self",
        "ssl.truststore.type=PEM ssl.truststore.location=@self.crt",
    );
    for listener in ["v1", "v1_tls12", "common", "p521", "p521_tls12"] {
        rig.delivers(listener, CA);
    }
    rig.refuses(
        "self",
        "ssl.ca.location=@forged.crt",
        "the broker's certificate",
    );
    rig.refuses("self", CA, "or to the certificate if it is self-signed");
    rig.refuses("sha1", CA, "add the broker's own certificate");
    rig.delivers("sha1", "ssl.ca.location=@sha1.crt");
    rig.delivers(
        "pss_key",
        "ssl.truststore.location=@pss.p12 ssl.truststore.password=hunter2",
    );
    rig.delivers("pss", "ssl.ca.location=@self.crt ssl.protocol=SSL");
    for trust in [
        CA,
        "ssl.truststore.location=@trust.jks",
        "ssl.ca.location=@signer.crt",
    ] {
        rig.refuses("unvouched", trust, "keyCertSign");
    }
    rig.refuses("weak", CA, "RSA of 2048");
    rig.refuses("dsa", CA, "RSA of 2048");

    let mut by_system_root = rig.command("v1", "");
    by_system_root.env("SSL_CERT_FILE", rig.files.path("ca.crt"));
    run(&mut by_system_root, "refused").ended(1, &["to its CA alone"]);
    let mut by_java_option = rig.command("v1", "");
    by_java_option.env("KAFKA_OPTS", "-Djavax.net.ssl.trustStore=trust.jks");
    run(&mut by_java_option, "refused").ended(1, &["KAFKA_OPTS names a trust store"]);
}

fn clients_stores(rig: &Rig) {
    let store = |name| format!("ssl.keystore.location=@{name} ssl.keystore.password=hunter2");
    let trust = |name| format!("ssl.truststore.location=@{name} ssl.truststore.password=hunter2");
    for settings in [
        format!("{} {}", trust("trust.p12"), store("client.p12")),
        format!(
            "{} {} ssl.key.password=hunter3",
            trust("trust.jks"),
            store("client.jks")
        ),
        format!("ssl.truststore.location=@trust.jks {}", store("legacy.p12")),
        format!("{CA} ssl.keystore.location=@3des.pem ssl.key.password=hunter2"),
        "ssl.ca.location=@trusted.pem ssl.certificate.location=@client.crt \
         ssl.key.location=@pbes2.key ssl.key.password=hunter2"
            .to_owned(),
    ] {
        rig.delivers("mutual", &settings);
    }
    rig.delivers("optional", &format!("{CA} {}", store("stranger.p12")));
    rig.delivers("mutual_tls12", &format!("{CA} {}", store("client.p12")));
    rig.refuses(
        "mutual",
        &format!("{CA} {}", store("client.jks")),
        "ssl.key.password",
    );
    for listener in ["mutual", "mutual_tls12"] {
        rig.refuses(listener, CA, "client certificate");
    }
}

/// The broker refuses the store that is put in place, so it must have been read.
fn rotation(rig: &Rig) {
    rig.files.run("cp client.p12 live.p12");
    let settings = format!("{CA} ssl.keystore.location=@live.p12 ssl.keystore.password=hunter2");
    let mut running = Running::start(&mut rig.command("mutual", &settings));
    let has_arrived = |line: &str| values(&rig.kafka, &rig.topic).contains(&line.to_owned());
    running.write("before\n");
    wait_until("the first line arrives", || has_arrived("before"));

    rig.files
        .run("cp stranger.p12 next.p12; mv next.p12 live.p12");
    rig.kafka.node(1).stop();
    rig.kafka.node(1).start();
    running.wait_for("client certificate");
    rig.files
        .run("cp legacy.p12 next.p12; mv next.p12 live.p12");
    running.wait_for_times("were loaded again", 2);
    running.write("after\n");
    running.end_input().ended(0, &["2 records acknowledged"]);
    assert!(has_arrived("after"));
}
