//! One option: its typed value, and the name under which errors speak of it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::text::{Origin, Text};
use super::{Secret, empty, invalid, quote};
use crate::error::{Error, Result};

/// Stands for "no limit", and caps every duration so that deadlines cannot overflow.
pub(super) const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

#[derive(Clone, Default)]
pub(super) enum Setting<T> {
    #[default]
    Unset,
    Set(Given<T>),
    /// Text that could not be read. It is an error only if it is still there, and needed, at `build`.
    Unreadable {
        key: &'static str,
        error: Error,
    },
    /// Something was meant to be here, and is empty. It asks for nothing, and is an error if needed.
    Blank(Error),
    /// Text with placeholders, which `build` reads again unless a later call has replaced it.
    Deferred {
        key: &'static str,
    },
}

/// A value that the user set. It displays as `key=value`.
#[derive(Clone)]
pub(super) struct Given<T> {
    /// The name that the user wrote, or Java's for a typed call.
    pub(super) key: &'static str,
    pub(super) value: T,
    /// The text that the value was read from.
    written: Option<Text>,
}

impl<T> Setting<T> {
    /// Takes the value of a typed call.
    pub(super) fn set(&mut self, key: &'static str, value: T) {
        *self = Self::Set(Given {
            key,
            value,
            written: None,
        });
    }

    pub(super) fn unset(&mut self) {
        *self = Self::Unset;
    }

    fn set_blank(&mut self, key: &str) {
        *self = Self::Blank(invalid(format!(
            "the call that sets {key} was given nothing"
        )));
    }

    /// Takes the value of a property. `key=` restores the default, unless that is [refused](empty).
    pub(super) fn read(&mut self, text: &Text, parse: impl FnOnce(&Text) -> Result<T>) {
        self.read_optional(text, |text| match text.trimmed() {
            "" => Ok(None),
            _ => parse(text).map(Some),
        });
    }

    /// As [`read`](Self::read), but `parse` sees blank text too, and says what restores the default.
    pub(super) fn read_optional(
        &mut self,
        text: &Text,
        parse: impl FnOnce(&Text) -> Result<Option<T>>,
    ) {
        let key = text.key;
        if text.is_expansion() && !matches!(self, Self::Deferred { .. }) {
            return;
        }
        let parsed = match &text.origin {
            Origin::Template => return *self = Self::Deferred { key },
            Origin::Blank(error) => return *self = Self::Blank(error.clone()),
            Origin::Literal if text.trimmed().is_empty() && empty::is_refused(key) => {
                return *self = Self::Blank(invalid(empty::fault(key)));
            }
            Origin::Failed(error) => Err(error.clone()),
            Origin::Literal | Origin::Expanded(_) => parse(text),
        };
        *self = match parsed {
            Ok(None) => Self::Unset,
            Ok(Some(value)) => Self::Set(Given {
                key,
                value,
                written: Some(text.clone()),
            }),
            Err(error) => Self::Unreadable { key, error },
        };
    }

    /// The name under which this was set, well or badly.
    pub(super) fn key(&self) -> Option<&'static str> {
        match self {
            Self::Unset | Self::Blank(_) => None,
            Self::Set(Given { key, .. })
            | Self::Unreadable { key, .. }
            | Self::Deferred { key } => Some(key),
        }
    }

    /// Whether a typed call set this, and not text.
    pub(super) fn is_typed(&self) -> bool {
        matches!(self, Self::Set(Given { written: None, .. }))
    }

    /// The name under which this was set to anything but `default`.
    pub(super) fn key_unless(&self, default: &T) -> Option<&'static str>
    where
        T: PartialEq,
    {
        match self {
            Self::Set(given) if given.value == *default => None,
            _ => self.key(),
        }
    }

    pub(super) fn given(&self) -> Result<Option<&Given<T>>> {
        match self {
            Self::Unset => Ok(None),
            Self::Set(given) => Ok(Some(given)),
            Self::Unreadable { error, .. } | Self::Blank(error) => Err(error.clone()),
            Self::Deferred { key } => Err(invalid(format!("{key} cannot take a placeholder"))),
        }
    }

    pub(super) fn get(&self) -> Result<Option<T>>
    where
        T: Clone,
    {
        Ok(self.given()?.map(|given| given.value.clone()))
    }
}

impl<T: Clone + Show> Setting<T> {
    /// The value, which must pass `is_valid`.
    pub(super) fn checked(
        &self,
        is_valid: impl FnOnce(&T) -> bool,
        expected: impl fmt::Display,
    ) -> Result<Option<T>> {
        match self.given()? {
            Some(given) if !is_valid(&given.value) => Err(given.expected(expected)),
            _ => self.get(),
        }
    }

    pub(super) fn at_least(&self, min: T) -> Result<Option<T>>
    where
        T: Ord + fmt::Display,
    {
        self.checked(
            |value| *value >= min,
            format_args!("a whole number, {min} or more"),
        )
    }
}

impl Setting<Duration> {
    pub(super) fn time(&self) -> Result<Option<Duration>> {
        Ok(self.get()?.map(|time| time.min(FOREVER)))
    }

    pub(super) fn positive_time(&self) -> Result<Option<Duration>> {
        self.checked(|time| time.as_millis() > 0, "milliseconds, 1 or more")?;
        self.time()
    }

    /// A time limit, which zero turns into [`FOREVER`].
    pub(super) fn limit(&self) -> Result<Option<Duration>> {
        match self.get()? {
            Some(Duration::ZERO) => Ok(Some(FOREVER)),
            _ => self.positive_time(),
        }
    }
}

impl Setting<PathBuf> {
    /// Takes the path of a typed call, which must not be empty.
    pub(super) fn set_path(&mut self, key: &'static str, path: impl Into<PathBuf>) {
        let path = path.into();
        match path.to_str().map(str::trim) {
            Some("") => self.set_blank(key),
            _ => self.set(key, path),
        }
    }
}

impl Setting<Secret> {
    /// Takes the text of a typed call, which must not be empty.
    pub(super) fn set_text(&mut self, key: &'static str, text: String) {
        match text.trim() {
            "" => self.set_blank(key),
            _ => self.set(key, Secret::new(text)),
        }
    }
}

impl<T> fmt::Debug for Setting<T> {
    /// No value: it may be a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key().map_or("unset", |_| "set"))
    }
}

impl<T: Show> Given<T> {
    /// The error for a value that is not what the setting takes.
    pub(super) fn expected(&self, what: impl fmt::Display) -> Error {
        invalid(format!("{self} is not valid: expected {what}"))
    }
}

impl<T: Show> fmt::Display for Given<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.written.as_ref();
        let quoted = written.and_then(Text::quoted_template);
        let quoted = quoted.unwrap_or_else(|| self.value.quote(written.map(Text::word)));
        write!(f, "{}={quoted}", self.key)
    }
}

/// A value that errors may quote, as it would be written in a file. A [`Secret`] is not one.
pub(super) trait Show {
    fn show(&self) -> String;

    /// As much as an error may quote of it, or of the text that it was read from.
    fn quote(&self, written: Option<&str>) -> String {
        quote::value(written.unwrap_or(&self.show())).to_owned()
    }
}

macro_rules! show_as_displayed {
    ($($type:ty),*) => {$(
        impl Show for $type {
            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

show_as_displayed!(bool, i32, u64, usize, String, crate::record::Codec);

impl Show for Duration {
    fn show(&self) -> String {
        (self.as_nanos() as f64 / 1e6).to_string()
    }
}

impl Show for PathBuf {
    fn show(&self) -> String {
        self.display().to_string()
    }

    fn quote(&self, _: Option<&str>) -> String {
        quote::path(self)
    }
}
