use super::*;

fn listed(list: &str) -> Vec<String> {
    let config = Config::new(list).unwrap();
    config.bootstrap.iter().map(ToString::to_string).collect()
}

#[test]
fn every_form_of_a_list_gives_the_same_brokers() {
    for list in [
        "a:9092,b_2.x:9093",
        " a:9092 , b_2.x:9093 ,",
        "a:9092 b_2.x:9093",
        "a:9092;b_2.x:9093",
        "a,\n b_2.x:9093",
        "PLAINTEXT://a:9092,INTERNAL://b_2.x:9093/",
        "\"a:9092,b_2.x:9093\"",
        "[a:9092, b_2.x:9093]",
        "[\"a:9092\", 'b_2.x:9093']",
        "a:9092,b_2.x:9093 # production",
    ] {
        assert_eq!(listed(list), ["a:9092", "b_2.x:9093"], "{list}");
    }
}

#[test]
fn ip_addresses_and_missing_parts() {
    assert_eq!(listed("[::1]:1,[::2]"), ["[::1]:1", "[::2]:9092"]);
    assert_eq!(listed("::1,::1:9093"), ["[::1]:9092", "[::1]:9093"]);
    assert_eq!(
        listed("[fe80::1%eth0]:1,127.0.0.1"),
        ["[fe80::1%eth0]:1", "127.0.0.1:9092"]
    );
    assert_eq!(listed(":9093"), ["localhost:9093"]);
}

#[test]
fn a_bad_entry_is_named() {
    for entry in [
        "a:0",
        "a:65536",
        "a:",
        "a:x",
        "a:1:2",
        "a/b:1",
        "[::1",
        "${BROKERS}",
    ] {
        refused(
            Config::builder().bootstrap_servers(format!("ok:1,{entry}")),
            &["bootstrap.servers", entry],
        );
    }
    for list in ["", " , ", "[]"] {
        refused(
            Config::builder().bootstrap_servers(list),
            &["bootstrap.servers is required"],
        );
    }
}

#[test]
fn credentials_in_an_address_are_not_echoed() {
    let message = refused(
        Config::builder().bootstrap_servers("alice:hunter2@a:9092"),
        &["sasl.password"],
    );
    assert!(!message.contains("hunter2"));
}

#[test]
fn a_secure_scheme_never_falls_back_to_plaintext() {
    for (list, fix) in [
        ("SSL://a:1", "=SSL"),
        ("kafka+ssl://a:1", "=SSL"),
        ("SASL_SSL://a:1", "=SASL_SSL"),
    ] {
        refused(
            Config::builder().bootstrap_servers(list),
            &["security.protocol is not set", fix],
        );
    }
}
