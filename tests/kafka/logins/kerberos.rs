use std::net::TcpListener;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

const MODULE: &str = "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required";

fn with_keytab(name: &str, keytab: &Path) -> String {
    format!(
        "sasl.mechanism=GSSAPI\nsasl.kerberos.service.name=kafka
         {MODULE} useKeyTab=true storeKey=true keyTab={keytab:?} principal=\"{name}@{REALM}\";"
    )
}

/// Gets a ticket that can be renewed.
fn kinit(name: &str, keytab: &Path, cache: &Path) {
    let [keytab, cache] = [keytab, cache].map(|path| path.to_str().unwrap());
    (SERVERS.kdc).run(
        "kinit",
        &["-r", "1h", "-k", "-t", keytab, "-c", cache, name],
    );
}

#[test]
fn a_keytab_logs_in_with_either_clients_settings_and_leaves_no_ticket_on_disk() {
    let keytab = SERVERS.kdc.add_principal("app", 3600);
    let librdkafka = format!(
        "sasl.kerberos.keytab={}\nsasl.kerberos.principal=app",
        keytab.display()
    );
    for settings in [with_keytab("app", &keytab), librdkafka] {
        let user = User::of("kerberos", &settings);
        user.sends(&[]);
        assert!(!user.home.path().join("tickets").exists());
    }
    assert_eq!(SERVERS.kdc.tickets_issued("app"), 2, "one for each run");
}

#[test]
fn a_ticket_cache_logs_in_with_either_clients_settings() {
    let keytab = SERVERS.kdc.add_principal("person", 3600);
    for (settings, cache) in [
        (
            format!("{MODULE} useTicketCache=true serviceName=kafka;"),
            "tickets",
        ),
        (
            format!("{MODULE} useTicketCache=true ticketCache=\"other\";"),
            "other",
        ),
        ("sasl.mechanisms=GSSAPI".into(), "tickets"),
    ] {
        let user = User::of("kerberos", &settings);
        user.is_refused(&[], &["no ticket in the cache; run kinit"]);
        kinit("person", &keytab, &user.home.path().join(cache));
        user.sends(&[]);
    }
}

#[test]
fn each_mistake_is_named() {
    let keytab = SERVERS.kdc.add_principal("mistaken", 3600);
    let right = with_keytab("mistaken", &keytab);
    User::of("kerberos", &with_keytab("another", &keytab))
        .is_refused(&[], &["has no key for another@"]);
    User::of("kerberos", &right.replace("name=kafka", "name=kafak"))
        .is_refused(&[], &["no ticket for kafak/localhost", "not found"]);

    let replaced = SERVERS.kdc.add_principal("replaced", 3600);
    SERVERS
        .kdc
        .run("kadmin.local", &["cpw", "-randkey", "replaced"]);
    User::of("kerberos", &with_keytab("replaced", &replaced))
        .is_refused(&[], &["no ticket with the keytab"]);

    // A KDC that hangs up on everyone is an outage, and not a wrong login.
    let user = User::of("kerberos", &format!("{right}\nmax.block.ms=5000"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = fs::read_to_string(SERVERS.kdc.settings()).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let file = user.home.path().join("krb5.conf");
    fs::write(&file, settings.replace(&SERVERS.kdc.address(), &address)).unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    user.is_refused(
        &[("KRB5_CONFIG", file.to_str().unwrap())],
        &["KDC cannot be reached"],
    );
}

#[test]
fn whoever_has_run_kinit_does_not_stand_in_for_a_service() {
    let [admin, service] = ["admin", "orders"].map(|name| SERVERS.kdc.add_principal(name, 3600));
    let jaas_file = [(
        "KAFKA_OPTS",
        "-Xmx1G -Djava.security.auth.login.config=jaas.conf",
    )];
    let at_admins = |settings: &str| {
        let user = User::of("kerberos", settings);
        kinit("admin", &admin, &user.home.path().join("tickets"));
        user
    };
    at_admins("sasl.mechanism=GSSAPI").is_refused(&jaas_file, &["KAFKA_OPTS names a JAAS file"]);
    let command = format!(
        "sasl.kerberos.kinit.cmd=kinit -k -t {} orders",
        service.display()
    );
    for (settings, cause) in [
        (command.clone(), "may be someone else's"),
        (
            command + "\nsasl.kerberos.principal=orders",
            "no ticket in the cache",
        ),
        (
            format!("{MODULE} useTicketCache=false;"),
            "or else useTicketCache=true",
        ),
    ] {
        at_admins(&settings).is_refused(&[], &[cause]);
    }
    at_admins("").sends(&[("KRB5_CLIENT_KTNAME", service.to_str().unwrap())]);
    // The way out that the first message gives.
    at_admins(&with_keytab("orders", &service)).sends(&jaas_file);
    let used_broker = |name| {
        SERVERS
            .kdc
            .services_used_by(name)
            .contains(&"kafka/localhost".into())
    };
    assert!(used_broker("orders") && !used_broker("admin"));
}

/// The address stands for any host whose name in reverse DNS is another: here, `localhost`.
#[test]
fn a_broker_is_known_by_its_own_name_before_the_one_in_reverse_dns() {
    SERVERS.kdc.add_principal("aliased/localhost", 3600);
    let right = with_keytab("namer", &SERVERS.kdc.add_principal("namer", 3600));
    let by_address = |listener, more: &str| {
        let address = kafka()
            .tls_address(listener)
            .replace("localhost", "127.0.0.1");
        User::of(
            listener,
            &format!("{right}\nbootstrap.servers={address}\n{more}"),
        )
    };
    // MIT's defaults, under which it puts the reverse name in place of any other.
    let usual = tempfile::NamedTempFile::new().unwrap();
    let settings = fs::read_to_string(SERVERS.kdc.settings()).unwrap();
    let lines = settings
        .lines()
        .filter(|it| !it.starts_with("rdns") && !it.starts_with("dns_canon"));
    fs::write(&usual, Vec::from_iter(lines).join("\n") + "\n").unwrap();
    let usual = [("KRB5_CONFIG", usual.path().to_str().unwrap())];

    // The KDC has this service under both names, and the broker has the key of one.
    let aliased = "sasl.kerberos.service.name=aliased";
    by_address("alias", aliased).sends(&usual);
    by_address("kerberos", aliased).is_refused(&usual, &["the ticket was for aliased/127.0.0.1"]);
    // It has this one under the reverse name alone.
    by_address("kerberos", "").sends(&usual);
    by_address("kerberos", "").is_refused(&[], &["no ticket for kafka/127.0.0.1"]);
    by_address(
        "kerberos",
        "client.dns.lookup=resolve_canonical_bootstrap_servers_only",
    )
    .sends(&[]);
}

#[test]
fn a_keytab_that_is_pasted_where_a_name_belongs_is_not_printed() {
    let keytab = SERVERS.kdc.add_principal("careless", 3600);
    let content = STANDARD.encode(fs::read(&keytab).unwrap());
    for (options, cause) in [
        (
            format!("useKeyTab=true keyTab=\"{content}\""),
            "a file's content",
        ),
        (
            format!("useTicketCache=true ticketCache=\"{content}\""),
            "no ticket in the cache",
        ),
        (
            format!("useTicketCache=true principal=\"{content}\""),
            "no ticket in the cache",
        ),
        (
            format!("useKeyTab=true keyTab={keytab:?} principal=\"{content}\""),
            "has no key for",
        ),
        (
            format!("useKeyTab=true keyTab={keytab:?} serviceName=\"{content}\""),
            "no ticket for",
        ),
    ] {
        let user = User::of("kerberos", &format!("{MODULE} {options};"));
        let log = user.is_refused(&[], &[cause]).stderr;
        let mut pieces = content.as_bytes().chunks_exact(12);
        assert!(
            !pieces.any(|piece| log.contains(str::from_utf8(piece).unwrap())),
            "{log}"
        );
    }
}

/// The broker ends each session after two seconds, so logins go on past the first tickets' ends.
#[test]
fn short_tickets_are_renewed_with_no_record_lost() {
    let kdc = &SERVERS.kdc;
    thread::scope(|scope| {
        scope.spawn(|| {
            let user = User::of(
                "kerberos",
                &with_keytab("daemon", &kdc.add_principal("daemon", 6)),
            );
            user.streams_until(|| kdc.tickets_issued("daemon") >= 4);
        });
        let user = User::of(
            "kerberos",
            &format!("{MODULE} useTicketCache=true renewTGT=true;"),
        );
        kinit(
            "sleeper",
            &kdc.add_principal("sleeper", 10),
            &user.home.path().join("tickets"),
        );
        user.streams_until(|| kdc.tickets_issued("sleeper") >= 3);
    });
}
