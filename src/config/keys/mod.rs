//! Every key of the Java client and of librdkafka, and what becomes of it here.

mod foreign;
mod general;
mod unknown;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(super) use unknown::{NOT_A_PAIR, Unknown, judge};

use super::options::Options;
use super::table::{Key, Use};
use super::text::Text;
use super::{sasl, tls};

/// Finds a key by its exact name.
pub(super) fn find(name: &str) -> Option<Key> {
    static BY_NAME: LazyLock<HashMap<&str, Key>> = LazyLock::new(|| {
        let keys = all().chain(foreign::lookalikes());
        keys.map(|key| (key.name, key)).collect()
    });
    let exact = |name: &str| BY_NAME.get(name).copied();
    // librdkafka takes a topic's settings with this prefix too.
    let of_topic = || {
        let key = exact(name.strip_prefix("topic.")?)?;
        Some(Key {
            librdkafka_only: true,
            ..key
        })
    };
    let in_family = || foreign::families().find(|family| name.starts_with(family.name));
    exact(name).or_else(of_topic).or_else(in_family)
}

/// All the clients' keys that have a name of their own, the ones that set something first.
pub(super) fn all() -> impl Iterator<Item = Key> {
    static ALL: LazyLock<Vec<Key>> = LazyLock::new(|| {
        let mut keys: Vec<_> = (general::KEYS.keys())
            .chain(tls::KEYS.keys())
            .chain(sasl::KEYS.keys())
            .chain(foreign::of_other_clients())
            .collect();
        keys.sort_by_key(|key| !matches!(key.usage, Use::Sets(_)));
        keys
    });
    ALL.iter().copied()
}

/// Reads `text` into the option for `setting`.
pub(super) fn read(options: &mut Options, setting: &str, text: &Text) {
    general::KEYS.read(options, setting, text);
    tls::KEYS.read(&mut options.tls, setting, text);
    sasl::KEYS.read(&mut options.sasl, setting, text);
}
