//! What the user set, as text under each setting's main name, and how to read it as values.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::invalid;
use crate::error::{Error, Result};

/// Stands for "no limit", and caps every duration so that deadlines cannot overflow.
pub(super) const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Clone, Default)]
pub(super) struct Given(BTreeMap<&'static str, Value>);

/// One setting's value. It is an `OsString` so that any path survives.
#[derive(Clone)]
pub(super) struct Value {
    /// The name that the user wrote, which errors repeat.
    pub(super) key: &'static str,
    raw: OsString,
}

impl Given {
    pub(super) fn insert(&mut self, name: &'static str, key: &'static str, raw: OsString) {
        self.0.insert(name, Value { key, raw });
    }

    /// The value, even an empty one.
    pub(super) fn get_even_empty(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// The value, unless it is blank: `key=` leaves a setting at its default.
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.get_even_empty(name).filter(|value| !value.is_blank())
    }

    /// Reads the setting with `parse`, if it is set.
    pub(super) fn read<'a, T>(
        &'a self,
        name: &str,
        parse: impl FnOnce(&'a Value) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(name).map(parse).transpose()
    }
}

impl fmt::Debug for Given {
    /// Names only: a value may be a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.0.values().map(|value| value.key))
            .finish()
    }
}

impl Value {
    fn is_blank(&self) -> bool {
        self.raw.to_str().is_some_and(|text| text.trim().is_empty())
    }

    /// The text exactly as it was given.
    pub(super) fn exact(&self) -> &str {
        // Only a path can be other than Unicode, and paths are read by `path`.
        self.raw.to_str().unwrap_or_default()
    }

    pub(super) fn text(&self) -> &str {
        self.exact().trim()
    }

    pub(super) fn word(&self) -> &str {
        word(self.exact())
    }

    pub(super) fn path(&self) -> PathBuf {
        PathBuf::from(&self.raw)
    }

    /// The error for a value that is not what the setting takes.
    pub(super) fn expected(&self, what: impl fmt::Display) -> Error {
        invalid(format!("{self} is not valid: expected {what}"))
    }

    pub(super) fn integer(&self, range: RangeInclusive<i64>) -> Result<i64> {
        let number = self
            .word()
            .parse()
            .ok()
            .filter(|number| range.contains(number));
        number.ok_or_else(|| match *range.end() {
            i64::MAX => self.expected(format!("a whole number, {} or more", range.start())),
            end => self.expected(format!("a whole number from {} to {end}", range.start())),
        })
    }

    /// A count or a size of `min` or more.
    pub(super) fn size(&self, min: i64) -> Result<usize> {
        Ok(usize::try_from(self.integer(min..=i64::MAX)?).unwrap_or(usize::MAX))
    }

    /// Milliseconds, which may have a fraction as in librdkafka.
    pub(super) fn millis(&self) -> Result<Duration> {
        let millis = self.word().parse::<f64>().ok();
        match millis.filter(|millis| millis.is_finite() && *millis >= 0.0) {
            Some(millis) => Ok(Duration::from_nanos((millis * 1e6).round() as u64).min(FOREVER)),
            None => Err(self.expected("milliseconds, 0 or more, with no unit")),
        }
    }

    pub(super) fn positive_millis(&self) -> Result<Duration> {
        let millis = self.millis().ok().filter(|time| time.as_millis() > 0);
        millis.ok_or_else(|| self.expected("milliseconds, 1 or more, with no unit"))
    }

    /// Milliseconds, or `None` for 0 and -1, with which librdkafka and Java turn a limit off.
    pub(super) fn millis_or_off(&self) -> Result<Option<Duration>> {
        match self.word() {
            "0" | "-1" => Ok(None),
            _ => self.positive_millis().map(Some),
        }
    }

    pub(super) fn boolean(&self) -> Result<bool> {
        match self.word().to_ascii_lowercase().as_str() {
            "true" | "t" | "1" => Ok(true),
            "false" | "f" | "0" => Ok(false),
            _ => Err(self.expected("true or false")),
        }
    }

    /// One of `choices`, in any letter case and with `-` and `_` alike.
    pub(super) fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T> {
        match choices.iter().find(|(name, _)| self.is(name)) {
            Some((_, choice)) => Ok(choice.clone()),
            None => {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                Err(self.expected(format!("one of {}", names.join(", "))))
            }
        }
    }

    pub(super) fn is(&self, word: &str) -> bool {
        self.word()
            .replace('_', "-")
            .eq_ignore_ascii_case(&word.replace('_', "-"))
    }
}

/// `key=value`, for the settings that are not secrets.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A stray backslash joins the next line of a file to this one, and that may be a secret.
        let text = self.text();
        let is_joined = |(at, c): &(usize, char)| match c {
            ':' | ' ' => ["password", "config", "key", "pem", "secret", "info"]
                .iter()
                .any(|end| text[..*at].ends_with(end)),
            c => c.is_control() || *c == '=' || *at >= 300,
        };
        match text.char_indices().find(is_joined) {
            Some((end, _)) => write!(f, "{}={}...", self.key, &text[..end]),
            None => write!(f, "{}={text}", self.key),
        }
    }
}

/// A number, word or list, without the quotes or trailing comment that a shell or YAML habit adds.
/// Free text keeps both, as it does in Java.
pub(super) fn word(text: &str) -> &str {
    let comment = text
        .match_indices('#')
        .find(|(at, _)| text[..*at].ends_with([' ', '\t']));
    let text = comment.map_or(text, |(at, _)| &text[..at]);
    text.trim().trim_matches(['"', '\''])
}

/// The text that [`Value::millis`] reads back as `time`.
pub(super) fn millis_text(time: Duration) -> String {
    (time.as_nanos() as f64 / 1e6).to_string()
}
