//! The shape of a table of keys: which option each one sets, or why it sets none.

use super::text::{self, Text};

/// What becomes of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// Sets the setting of this name.
    Sets(&'static str),
    /// Cannot matter here.
    PassedOver,
    /// Belongs to a consumer, a broker or a tool. It is passed over with a warning.
    Foreign,
    /// Would change what the producer does, or what that costs. It gets a warning.
    Ignored(Lack),
    Refused(Lack),
}

/// A key asks for something missing, unless its value is blank or `harmless`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lack {
    harmless: &'static [&'static str],
    pub(super) reason: &'static str,
}

impl Lack {
    pub(super) fn applies_to(&self, value: &str) -> bool {
        let word = text::word(value);
        !word.is_empty() && !(self.harmless.iter()).any(|fine| word.eq_ignore_ascii_case(fine))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) usage: Use,
    /// The Java client has no such key, so the settings were written for librdkafka.
    pub(super) librdkafka_only: bool,
}

/// The keys of the options `O`.
pub(super) struct Table<O: 'static> {
    /// Java's names, and this crate's own.
    pub(super) java: Keys<O>,
    /// The names that only librdkafka has.
    pub(super) librdkafka: Keys<O>,
    /// librdkafka's names for settings that are listed under another.
    pub(super) aliases: &'static [(&'static str, &'static str)],
}

/// Where several names share a string, white space separates them.
pub(super) struct Keys<O: 'static> {
    pub(super) settings: &'static [(&'static str, Reader<O>)],
    pub(super) passed_over: &'static str,
    pub(super) ignored: Lacks,
    pub(super) refused: Lacks,
}

/// Names, their harmless values, and why no other value is honoured.
type Lacks = &'static [(&'static str, &'static [&'static str], &'static str)];

/// Reads text into the one option that its key stands for.
pub(super) type Reader<O> = fn(&mut O, &Text);

impl<O> Table<O> {
    pub(super) fn keys(&self) -> impl Iterator<Item = Key> + use<O> {
        let aliases = self.aliases.iter().map(|&(name, setting)| Key {
            name,
            usage: Use::Sets(setting),
            librdkafka_only: true,
        });
        (self.java.keys(false))
            .chain(self.librdkafka.keys(true))
            .chain(aliases)
    }

    /// Reads `text` into the option for `setting`, if this table has it.
    pub(super) fn read(&self, options: &mut O, setting: &str, text: &Text) {
        let mut settings = self.java.settings.iter().chain(self.librdkafka.settings);
        if let Some((_, read)) = settings.find(|(name, _)| *name == setting) {
            read(options, text);
        }
    }
}

impl<O> Keys<O> {
    fn keys(&self, librdkafka_only: bool) -> impl Iterator<Item = Key> + use<O> {
        let settings = (self.settings.iter()).map(|&(name, _)| (name, Use::Sets(name)));
        let lacks = |list: Lacks, usage: fn(Lack) -> Use| {
            (list.iter())
                .map(move |&(names, harmless, reason)| (names, usage(Lack { harmless, reason })))
        };
        settings
            .chain([(self.passed_over, Use::PassedOver)])
            .chain(lacks(self.ignored, Use::Ignored))
            .chain(lacks(self.refused, Use::Refused))
            .flat_map(move |(names, usage)| {
                names.split_whitespace().map(move |name| Key {
                    name,
                    usage,
                    librdkafka_only,
                })
            })
    }
}

pub(super) const NO_PLUGINS: &str = "Java classes and C plug-ins cannot be loaded";
