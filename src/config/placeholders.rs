//! Kafka's `${provider:[path:]key}` placeholders, for the environment, a file and a directory.
//!
//! What they stand for is often a secret, so no error here quotes it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::env;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::file::{MAX_FILE_LEN, read_file, read_text};
use super::properties::Properties;
use super::text::{self, Unfilled};
use super::{class, empty, quote};

const LIST: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider";

/// In one value. Each may read a file.
const MAX_PLACEHOLDERS: usize = 200;

/// The names that providers usually get, with their classes.
const USUAL: [(&str, &str); 4] = [
    ("env", "EnvVarConfigProvider"),
    ("file", "FileConfigProvider"),
    ("dir", "DirectoryConfigProvider"),
    ("directory", "DirectoryConfigProvider"),
];

/// Whether `key` is `config.providers`, or a setting of one provider.
pub(super) fn declares_provider(key: &str) -> bool {
    let of_one = |rest: &str| rest.ends_with(".class") || rest.contains(".param.");
    (key.strip_prefix(LIST)).is_some_and(|rest| rest.is_empty() || of_one(rest))
}

pub(super) fn may_hold_placeholder(value: &str) -> bool {
    value.contains("${")
}

/// The `config.providers` settings, and the files that have been read for them.
#[derive(Clone, Default)]
pub(super) struct Providers {
    settings: BTreeMap<String, String>,
    files: BTreeMap<PathBuf, BTreeMap<String, String>>,
}

impl Providers {
    pub(super) fn set(&mut self, key: &str, value: &str) {
        self.settings.insert(key.into(), text::word(value).into());
    }

    /// The value of `setting`, with its placeholders replaced.
    pub(super) fn fill(&mut self, setting: &str, value: &str) -> Result<String, Unfilled> {
        let mut blank = None;
        let filled = self.replace(value, |placeholder| {
            blank = Some(quote::template(placeholder))
        });
        let filled = filled.map_err(Unfilled::Failed)?;
        let Some(blank) = blank.filter(|_| empty::is_refused_from_placeholder(setting)) else {
            return Ok(filled);
        };
        let fault = empty::fault(&blank);
        Err(match text::word(&filled) {
            "" => Unfilled::Blank(fault),
            _ => Unfilled::Failed(fault),
        })
    }

    /// The value of a key that sets nothing, with its placeholders replaced.
    pub(super) fn expand(&mut self, value: &str) -> Result<String, String> {
        self.replace(value, |_| {})
    }

    /// Replaces each placeholder, in one pass. Other text of that shape stays, as it does in Java.
    fn replace(&mut self, value: &str, mut on_blank: impl FnMut(&str)) -> Result<String, String> {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{([^:}]*):(?:([^:}]*):)?([^}]*)\}").expect("the pattern is valid")
        });
        let (mut expanded, mut copied) = (String::new(), 0);
        for (index, found) in PLACEHOLDER.captures_iter(value).enumerate() {
            if index == MAX_PLACEHOLDERS {
                return Err(format!("it has more than {MAX_PLACEHOLDERS} placeholders"));
            }
            let (name, key) = (&found[1], &found[3]);
            if !self.lists(name) {
                match USUAL.iter().find(|(usual, _)| *usual == name) {
                    Some((_, class)) => return Err(undeclared(name, class)),
                    None => continue,
                }
            }
            let path = found.get(2).map(|path| Path::new(path.as_str()));
            let span = found.get(0).expect("a match has a span").range();
            expanded += &value[copied..span.start];
            let filling = self.look_up(name, path, key)?;
            if filling.trim().is_empty() {
                on_blank(&found[0]);
            }
            expanded += &filling;
            copied = span.end;
            if expanded.len() as u64 > MAX_FILE_LEN {
                let limit = MAX_FILE_LEN >> 20;
                return Err(format!("its placeholders come to more than {limit} MiB"));
            }
        }
        Ok(expanded + &value[copied..])
    }

    fn lists(&self, name: &str) -> bool {
        let list = self.settings.get(LIST).map_or("", String::as_str);
        !name.is_empty() && list.split(',').any(|listed| listed.trim() == name)
    }

    fn setting(&self, name: &str, suffix: &str) -> Option<&str> {
        let value = self.settings.get(&format!("{LIST}.{name}.{suffix}"))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    fn look_up(&mut self, name: &str, path: Option<&Path>, key: &str) -> Result<String, String> {
        let class = self.setting(name, "class");
        let shown = quote::id(name);
        let class = class.ok_or_else(|| format!("{LIST}.{shown}.class is not set"))?;
        let is_built_in = |usual: &&str| {
            // Strimzi had a provider for the environment before Kafka did.
            class::is_among(
                class,
                &format!("{PACKAGE}.{usual} io.strimzi.kafka.{usual}"),
            )
        };
        let class = USUAL.iter().map(|(_, class)| *class).find(is_built_in);
        let class = class.unwrap_or_default();
        let path = path.filter(|path| !path.as_os_str().is_empty());
        match (class, path) {
            ("EnvVarConfigProvider", None) => self.variable(name, key),
            ("EnvVarConfigProvider", Some(_)) => {
                Err(format!("expected ${{{shown}:VARIABLE}}, with no default"))
            }
            ("FileConfigProvider", Some(path)) => {
                self.check_allowed(name, path)?;
                self.property(path, key)
            }
            ("DirectoryConfigProvider", Some(path)) => {
                self.check_allowed(name, path)?;
                file_in(path, key)
            }
            ("FileConfigProvider", None) => Err(format!("expected ${{{shown}:FILE:KEY}}")),
            ("DirectoryConfigProvider", None) => Err(format!("expected ${{{shown}:FOLDER:FILE}}")),
            _ => Err(format!(
                "{LIST}.{shown}.class cannot be loaded; built in are EnvVarConfigProvider, \
                 FileConfigProvider and DirectoryConfigProvider of {PACKAGE}"
            )),
        }
    }

    fn variable(&self, name: &str, variable: &str) -> Result<String, String> {
        let shown = quote::id(variable);
        if let Some(pattern) = self.setting(name, "param.allowlist.pattern") {
            let setting = format!("{LIST}.{}.param.allowlist.pattern", quote::id(name));
            let allowed = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| {
                format!("{setting} is not a regular expression, or uses look-around")
            })?;
            if !allowed.is_match(variable) {
                return Err(format!("{setting} does not allow {shown}"));
            }
        }
        env::var(variable).map_err(|fault| match fault {
            env::VarError::NotPresent => format!("the environment has no variable {shown}"),
            env::VarError::NotUnicode(_) => format!("the variable {shown} is not UTF-8"),
        })
    }

    fn check_allowed(&self, name: &str, path: &Path) -> Result<(), String> {
        let Some(allowed) = self.setting(name, "param.allowed.paths") else {
            return Ok(());
        };
        // With `..` and links resolved, so that neither leads out.
        let real = path.canonicalize().map_err(|cause| unread(path, cause))?;
        let holds = |root: &str| {
            (Path::new(root.trim()).canonicalize()).is_ok_and(|root| real.starts_with(root))
        };
        if allowed.split(',').any(holds) {
            return Ok(());
        }
        Err(format!(
            "{LIST}.{}.param.allowed.paths does not allow {}",
            quote::id(name),
            quote::path(path)
        ))
    }

    fn property(&mut self, path: &Path, key: &str) -> Result<String, String> {
        let file = match self.files.entry(path.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(properties_in(path)?),
        };
        let missing = || format!("{} has no key {}", quote::path(path), quote::id(key));
        file.get(key).cloned().ok_or_else(missing)
    }
}

fn properties_in(path: &Path) -> Result<BTreeMap<String, String>, String> {
    let file = Properties::decode(&read_file(path).map_err(|cause| unread(path, cause))?);
    let mut values = BTreeMap::new();
    for (number, entry) in file.entries() {
        let entry =
            entry.map_err(|fault| format!("{}, line {number}: {fault}", quote::path(path)))?;
        values.insert(entry.key, entry.value);
    }
    Ok(values)
}

fn file_in(folder: &Path, name: &str) -> Result<String, String> {
    let parts: Vec<_> = Path::new(name).components().collect();
    if !matches!(parts[..], [Component::Normal(_)]) {
        let name = quote::id(name);
        return Err(format!("{name} is not the name of a file in the folder"));
    }
    let path = folder.join(name);
    let text = read_text(&path).map_err(|cause| unread(&path, cause))?;
    // Editors and `echo` add a line end that nobody means as part of a password.
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

fn unread(path: &Path, cause: std::io::Error) -> String {
    format!("cannot read {}: {cause}", quote::path(path))
}

fn undeclared(name: &str, class: &str) -> String {
    format!(
        "it has a placeholder for a provider that is not declared; add {LIST}={name} and \
         {LIST}.{name}.class={PACKAGE}.{class}"
    )
}
