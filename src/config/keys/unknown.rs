//! Whether a key that no client has is a mistake, or belongs to another program.

use super::all;
use crate::config::quote;
use crate::config::table::Use;

pub(in crate::config) const NOT_A_PAIR: &str = "expected key=value; a value that continues from \
    the line before needs a backslash at the end of that line";

/// Whoever writes a key under one of these expects it to protect or place records.
const GUARDED: [&str; 6] = [
    "ssl.",
    "sasl.",
    "security.",
    "spool.",
    "partitioner.",
    "config.providers.",
];

pub(in crate::config) enum Unknown {
    Mistake(String),
    /// It ends in a key that matters, as `producer.acks` does.
    Prefixed {
        meant: &'static str,
        fault: String,
    },
    Foreign,
}

fn is_name(key: &str) -> bool {
    (1..=200).contains(&key.len())
        && (key.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Text that is not shaped like a name may be a piece of a secret, so it is never quoted.
pub(in crate::config) fn judge(key: &str) -> Unknown {
    if key == "username" || key == "password" {
        return Unknown::Mistake(format!(
            "unknown setting {key}; did you mean sasl.{key}? If it continues sasl.jaas.config, the line before needs a backslash at its end"
        ));
    }
    // Undoes the spelling of environment variables, YAML and JSON.
    let plain = (key.trim_matches(['"', '\'']).to_ascii_lowercase()).replace(['_', '-', ' '], ".");
    let unknown = match quote::key(key).filter(|key| is_name(key)) {
        Some(key) => format!("unknown setting {key}"),
        None => "unknown setting".to_owned(),
    };
    let suggest = |meant| format!("{unknown}; did you mean {meant}?");
    if let Some(meant) = misspelt(&plain).or_else(|| cut_short(&plain)) {
        return Unknown::Mistake(suggest(meant));
    }
    let is_guarded = GUARDED.iter().any(|prefix| plain.starts_with(prefix));
    match at_end_of(&plain) {
        Some(meant) if is_name(key) && !is_guarded => Unknown::Prefixed {
            meant,
            fault: suggest(meant),
        },
        Some(meant) => Unknown::Mistake(suggest(meant)),
        None if !is_name(key) => Unknown::Mistake(NOT_A_PAIR.into()),
        None if is_guarded => Unknown::Mistake(unknown),
        None => Unknown::Foreign,
    }
}

fn misspelt(key: &str) -> Option<&'static str> {
    let distance = |name: &'static str| {
        let limit = (name.len() / 4).clamp(1, 4);
        let distance =
            (name.len().abs_diff(key.len()) <= limit).then(|| strsim::osa_distance(key, name))?;
        (distance <= limit).then_some((distance, name))
    };
    let names = all().map(|key| key.name).chain(["config.providers"]);
    let nearest = names
        .filter_map(distance)
        .min_by_key(|(distance, _)| *distance);
    nearest.map(|(_, name)| name)
}

/// `linger`, for `linger.ms`.
fn cut_short(key: &str) -> Option<&'static str> {
    that_matter().find(|name| name.rsplit_once('.').is_some_and(|(start, _)| start == key))
}

fn at_end_of(key: &str) -> Option<&'static str> {
    let ends = |name: &&str| {
        key.strip_suffix(name)
            .is_some_and(|rest| rest.ends_with('.'))
    };
    that_matter().filter(ends).max_by_key(|name| name.len())
}

fn that_matter() -> impl Iterator<Item = &'static str> {
    let keys =
        all().filter(|key| !matches!(key.usage, Use::PassedOver | Use::Ignored(_) | Use::Foreign));
    keys.map(|key| key.name)
}
