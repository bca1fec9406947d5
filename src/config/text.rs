//! A value given as text, and the ways to read it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::{Secret, invalid, quote};
use crate::error::{Error, Result};

/// The value of one key, from a file or a pair.
#[derive(Clone)]
pub(super) struct Text {
    /// The name that the user wrote, which errors repeat.
    pub(super) key: &'static str,
    raw: String,
    pub(super) origin: Origin,
}

/// Where a value's text comes from.
#[derive(Clone)]
pub(super) enum Origin {
    Literal,
    /// It may hold placeholders, which are replaced at `build`.
    Template,
    /// It is what this template came to. Errors quote the template, and never this.
    Expanded(String),
    /// Its template could not be expanded.
    Failed(Error),
    /// Its template came to nothing, which for this setting does not restore the default.
    Blank(Error),
}

/// Why a template gives no text to read.
pub(super) enum Unfilled {
    Failed(String),
    Blank(String),
}

impl Text {
    pub(super) fn new(key: &'static str, raw: String) -> Self {
        let origin = Origin::Literal;
        Self { key, raw, origin }
    }

    pub(super) fn template(key: &'static str, raw: String) -> Self {
        let origin = Origin::Template;
        Self { key, raw, origin }
    }

    /// The text that a template stands for.
    pub(super) fn expanded(self, expand: impl FnOnce(&str) -> Result<String, Unfilled>) -> Self {
        let key = self.key;
        let error = |fault| invalid(format!("{key}: {fault}"));
        let (raw, origin) = match expand(&self.raw) {
            Ok(raw) => (raw, Origin::Expanded(self.raw)),
            Err(Unfilled::Failed(fault)) => (self.raw, Origin::Failed(error(fault))),
            Err(Unfilled::Blank(fault)) => (self.raw, Origin::Blank(error(fault))),
        };
        Self { key, raw, origin }
    }

    /// As much as an error may quote of its template, if it had one.
    pub(super) fn quoted_template(&self) -> Option<String> {
        match &self.origin {
            Origin::Expanded(template) => Some(quote::template(template.trim())),
            _ => None,
        }
    }

    /// Whether this is the second reading of a template, and so no new word from the user.
    pub(super) fn is_expansion(&self) -> bool {
        matches!(
            self.origin,
            Origin::Expanded(_) | Origin::Failed(_) | Origin::Blank(_)
        )
    }

    /// The text exactly as it was given.
    pub(super) fn exact(&self) -> &str {
        &self.raw
    }

    pub(super) fn trimmed(&self) -> &str {
        self.raw.trim()
    }

    pub(super) fn word(&self) -> &str {
        word(&self.raw)
    }

    pub(super) fn string(&self) -> Result<String> {
        Ok(self.trimmed().to_owned())
    }

    pub(super) fn secret(&self) -> Result<Secret> {
        Ok(Secret::new(self.exact()))
    }

    /// A file to read. Shells and Windows' "Copy as path" put quotes round its name.
    pub(super) fn path(&self) -> Result<PathBuf> {
        Ok(unquoted(&self.raw).unwrap_or(&self.raw).into())
    }

    /// The error for a value that is not what the setting takes.
    pub(super) fn expected(&self, what: impl fmt::Display) -> Error {
        invalid(format!("{self} is not valid: expected {what}"))
    }

    /// A whole number that fits 32 bits and may be negative.
    pub(super) fn integer(&self) -> Result<i32> {
        let number = self.word().parse();
        number.map_err(|_| self.expected(format!("a whole number up to {}", i32::MAX)))
    }

    pub(super) fn count(&self) -> Result<u64> {
        let number = self.word().parse();
        number.map_err(|_| self.expected("a whole number that is not negative"))
    }

    pub(super) fn size(&self) -> Result<usize> {
        Ok(usize::try_from(self.count()?).unwrap_or(usize::MAX))
    }

    /// Milliseconds, which may have a fraction as in librdkafka.
    pub(super) fn millis(&self) -> Result<Duration> {
        let millis = self.word().parse::<f64>().ok();
        match millis.filter(|millis| millis.is_finite() && *millis >= 0.0) {
            Some(millis) => Ok(Duration::from_nanos((millis * 1e6).round() as u64)),
            None => Err(self.expected("milliseconds, 0 or more, with no unit")),
        }
    }

    /// Milliseconds, or zero for -1, with which Java and librdkafka also turn a limit off.
    pub(super) fn millis_or_off(&self) -> Result<Duration> {
        match self.word() {
            "-1" => Ok(Duration::ZERO),
            _ => self.millis(),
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

/// `key=value`, without the value if it may be a secret.
impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.quoted_template();
        let written = written.as_deref().unwrap_or(quote::value(self.word()));
        write!(f, "{}={written}", self.key)
    }
}

/// What stands between the quotes, if `text` starts and ends with the same one.
pub(super) fn unquoted(text: &str) -> Option<&str> {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\''))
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
