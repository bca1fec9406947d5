//! Settings given by name: each is read into its option, put off, passed over or refused.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::keys::{self, Unknown};
use super::options::Options;
use super::placeholders::{Providers, declares_provider, may_hold_placeholder};
use super::properties::{Entry, Properties};
use super::table::{Lack, Use};
use super::text::{self, Text};
use super::{empty, invalid, quote};
use crate::error::Result;

/// Enough to fix a file in one pass, without a page of errors for one that is not settings at all.
const MAX_ERRORS: usize = 10;
/// Ten times as many as a broker has.
const MAX_FOREIGN_KEYS: usize = 4000;
const MAX_KEYS_IN_WARNING: usize = 20;

/// The ends of keys whose values could really start and end with a quote.
const FREE_TEXT: [&str; 6] = [
    ".username",
    ".password",
    ".secret",
    "client.id",
    "transactional.id",
    "spool.dir",
];

/// What cannot be judged until all the settings are in.
#[derive(Clone, Default)]
pub(super) struct ByName {
    providers: Providers,
    /// The values that may hold placeholders, by setting.
    templates: BTreeMap<&'static str, Text>,
    /// The values that may ask for something missing, by key: a later one may be harmless.
    requests: BTreeMap<&'static str, (String, Lack)>,
    /// Likewise, of the keys that only get a warning.
    wishes: BTreeMap<&'static str, (String, Lack)>,
    /// The known keys that were given.
    known: BTreeSet<&'static str>,
    /// Keys such as `producer.acks`, by the key at their end, with the error for meaning that one.
    prefixed: BTreeMap<&'static str, String>,
    /// The keys of other programs, and what a warning calls each.
    foreign: BTreeMap<String, String>,
    /// The keys whose values are free text, and stand in quotes.
    quoted: BTreeSet<&'static str>,
    /// The keys whose last values are empty, by setting.
    emptied: BTreeMap<&'static str, &'static str>,
    errors: Vec<String>,
}

impl ByName {
    pub(super) fn set(&mut self, options: &mut Options, name: &str, value: String) {
        if let Err(fault) = self.try_set(options, name, value, "") {
            self.refuse(fault);
        }
    }

    /// Sets everything in a properties file.
    pub(super) fn load(&mut self, options: &mut Options, origin: &str, bytes: &[u8]) {
        for (number, entry) in Properties::decode(bytes).entries() {
            let place = format!("{origin}, line {number}: ");
            let outcome = entry.map_err(str::to_owned).and_then(|entry| {
                check_line(&entry)?;
                self.try_set(options, &entry.key, entry.value, &place)
            });
            if let Err(fault) = outcome {
                self.refuse(place + &fault);
            }
            if self.errors.len() == MAX_ERRORS {
                return;
            }
        }
    }

    pub(super) fn refuse(&mut self, fault: String) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(fault);
        }
    }

    /// Replaces the placeholders. Returns the warnings.
    pub(super) fn finish(mut self, options: &mut Options) -> Result<Vec<String>> {
        let mut faults = self.errors;
        // Kafka Connect's files repeat a key under prefixes. Alone, it was likely meant for us.
        let alone = |(meant, _): &(&str, String)| !self.known.contains(meant);
        faults.extend((self.prefixed.into_iter().filter(alone)).map(|(_, fault)| fault));
        for (key, (value, lack)) in &self.requests {
            match self.providers.expand(value) {
                Ok(value) if !lack.applies_to(&value) => {}
                Ok(_) => faults.push(format!("{key}: {}", lack.reason)),
                Err(fault) => faults.push(format!("{key}: {fault}")),
            }
        }
        if !faults.is_empty() {
            return Err(invalid(faults.join("\n")));
        }
        for (setting, template) in self.templates {
            let text = template.expanded(|value| self.providers.fill(setting, value));
            keys::read(options, setting, &text);
        }
        let quoted = (self.quoted.iter())
            .map(|key| format!("{key} stands in quotes, which count as part of its value"));
        let ignored = self.wishes.iter().filter_map(|(key, (value, lack))| {
            let is_harmless = (self.providers.expand(value)).is_ok_and(|it| !lack.applies_to(&it));
            (!is_harmless).then(|| format!("{key} has no effect: {}", lack.reason))
        });
        let protocol = options.security_protocol.get().ok().flatten();
        let emptied = (self.emptied.values()).filter_map(|key| empty::warning(key, protocol?));
        Ok(quoted
            .chain(emptied)
            .chain(ignored)
            .chain(passed_over(&self.foreign))
            .collect())
    }

    fn try_set(
        &mut self,
        options: &mut Options,
        name: &str,
        value: String,
        place: &str,
    ) -> Result<(), String> {
        if declares_provider(name) {
            self.providers.set(name, &value);
            return Ok(());
        }
        let Some(key) = keys::find(name) else {
            return self.judge_unknown(name, place);
        };
        self.known.insert(key.name);
        if key.librdkafka_only {
            options.librdkafka_key.get_or_insert(key.name);
        }
        let is_free_text = FREE_TEXT.iter().any(|end| key.name.ends_with(end));
        match text::unquoted(&value) {
            Some(_) if is_free_text => self.quoted.insert(key.name),
            _ => self.quoted.remove(key.name),
        };
        if let Use::Sets(setting) = key.usage {
            match value.trim() {
                "" => self.emptied.insert(setting, key.name),
                _ => self.emptied.remove(setting),
            };
        }
        match key.usage {
            Use::Sets(setting) if may_hold_placeholder(&value) => {
                let template = Text::template(key.name, value);
                keys::read(options, setting, &template);
                self.templates.insert(setting, template);
            }
            Use::Sets(setting) => keys::read(options, setting, &Text::new(key.name, value)),
            Use::PassedOver => tracing::debug!(key = key.name, "setting passed over"),
            Use::Foreign => return self.pass_over(name, place),
            Use::Ignored(lack) => drop(self.wishes.insert(key.name, (value, lack))),
            Use::Refused(lack) => drop(self.requests.insert(key.name, (value, lack))),
        }
        Ok(())
    }

    fn judge_unknown(&mut self, name: &str, place: &str) -> Result<(), String> {
        if self.foreign.contains_key(name) {
            return Ok(());
        }
        match keys::judge(name) {
            Unknown::Mistake(fault) => Err(fault),
            Unknown::Foreign => self.pass_over(name, place),
            Unknown::Prefixed { meant, fault } => {
                self.prefixed.insert(meant, place.to_owned() + &fault);
                self.pass_over(name, place)
            }
        }
    }

    fn pass_over(&mut self, name: &str, place: &str) -> Result<(), String> {
        if self.foreign.len() == MAX_FOREIGN_KEYS {
            return Err(format!(
                "more than {MAX_FOREIGN_KEYS} keys are not a producer's settings"
            ));
        }
        let label = match quote::key(name) {
            Some(name) => name.to_owned(),
            None => format!("({place}a key that is hidden, as it may be part of a secret)"),
        };
        self.foreign.insert(name.to_owned(), label);
        Ok(())
    }
}

impl fmt::Debug for ByName {
    /// No value: it may be a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ByName").field("errors", &self.errors)).finish_non_exhaustive()
    }
}

fn passed_over(foreign: &BTreeMap<String, String>) -> Option<String> {
    let named: Vec<_> = foreign
        .values()
        .take(MAX_KEYS_IN_WARNING)
        .cloned()
        .collect();
    let more = match foreign.len() - named.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let named = named.join(", ");
    (!foreign.is_empty()).then(|| format!("passed over, as no producer has them: {named}{more}"))
}

/// Finds what would make a line of a file mean something other than its writer thought.
fn check_line(Entry { key, value, line }: &Entry<'_>) -> Result<(), String> {
    let Some(known) = keys::find(key) else {
        if line.starts_with('[') && line.ends_with(']') {
            return Err("a properties file has no sections; remove this line, and any section that is not for this producer".into());
        }
        if line.starts_with('{') {
            return Err("this looks like JSON; write one key=value on each line".into());
        }
        // A line that lost its backslash may be part of a password or a private key.
        let rest = line.strip_prefix(key.as_str()).unwrap_or_default();
        let is_pair = rest.trim_start().starts_with(['=', ':']) && !value.starts_with('=');
        let is_spaced_pair = key.contains('.') && !value.is_empty();
        return match is_pair || is_spaced_pair {
            true => Ok(()),
            false => Err(keys::NOT_A_PAIR.into()),
        };
    };
    // librdkafka's tools and Windows paths take a backslash as it is, and Java drops it.
    let is_literal = [
        "sasl.password",
        "sasl.oauthbearer.client.secret",
        "spool.dir",
    ]
    .contains(&key.as_str())
        || [".location", ".keytab"]
            .iter()
            .any(|end| key.ends_with(end));
    let is_escape =
        |rest: &str| rest.is_empty() || rest.starts_with(['=', ':', '#', '!', ' ', 'u']);
    if is_literal
        && known.usage != Use::Foreign
        && !line.replace("\\\\", "").split('\\').skip(1).all(is_escape)
    {
        return Err(format!(
            "{} has a single backslash, which starts an escape in a properties file; write \\\\ for a backslash",
            known.name
        ));
    }
    Ok(())
}
