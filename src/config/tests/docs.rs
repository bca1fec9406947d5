//! Keeps the table in `docs/configuration.md` true. Its Java column is checked against Java's own
//! classes, in `tests/kafka/cli_settings.rs`.

use std::collections::BTreeMap;

use super::*;
use crate::config::keys;
use crate::config::table::Use;

const PAGE: &str = include_str!("../../../docs/configuration.md");

struct Row {
    name: &'static str,
    alias: Option<&'static str>,
    /// `None` if it is given in words.
    default: Option<&'static str>,
}

fn rows() -> Vec<Row> {
    let code = |cell: &'static str| cell.trim().strip_prefix('`')?.strip_suffix('`');
    let table = PAGE
        .lines()
        .skip_while(|line| !line.starts_with("| Setting |"))
        .skip(2);
    let row = |line: &'static str| {
        let cells: Vec<_> = line.split('|').collect();
        Row {
            name: code(cells[1]).unwrap(),
            alias: code(cells[2]),
            default: code(cells[3]),
        }
    };
    table
        .take_while(|line| line.starts_with('|'))
        .map(row)
        .collect()
}

#[test]
fn the_table_lists_every_setting_and_alias_and_nothing_else() {
    let names = |row: &Row| [Some(row.name), row.alias].map(|name| Some((name?, row.name)));
    let listed: BTreeMap<_, _> = rows().iter().flat_map(names).flatten().collect();
    let setting = |key: crate::config::table::Key| match key.usage {
        Use::Sets(setting) => Some((key.name, setting)),
        _ => None,
    };
    assert_eq!(listed, keys::all().filter_map(setting).collect());
}

#[test]
fn each_default_in_the_table_is_the_real_one() {
    let mut checked = 0;
    for row in rows() {
        let Some(default) = row.default else { continue };
        let base = match row.name.split('.').next() {
            Some("ssl") => with("security.protocol=SSL"),
            Some("sasl") if row.name.contains("kerberos") => {
                with("security.protocol=SASL_PLAINTEXT")
            }
            // One of librdkafka's names, which alone would leave the partitioner open.
            _ if row.name.ends_with("jwt") => with("partitioner=murmur2_random"),
            Some("transaction") => with("transactional.id=t"),
            Some("spool") => with("spool.dir=somewhere"),
            _ => with(""),
        };
        let set_to = |value: &str| shown(base.clone().set(row.name, value));
        assert_eq!(set_to(default), shown(base.clone()), "{}", row.name);
        // The comparison above proves nothing unless the setting has an effect.
        if let Ok(number) = default.parse::<i64>() {
            assert_ne!(
                set_to(&(number.abs() / 2 + 1).to_string()),
                set_to(default),
                "{}",
                row.name
            );
        }
        checked += 1;
    }
    assert!(checked > 30);
}
