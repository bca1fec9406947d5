//! The value of `sasl.jaas.config`: `<module> <flag> <name>=<value> ...;`.
//!
//! No error quotes any of it: one slip with a quote turns part of a password into a name.

use std::collections::BTreeMap;

use crate::config::{class, invalid};
use crate::error::Error;

/// Room for a bundle of certificates, which an option may hold.
const MAX_LEN: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::config) enum Module {
    /// PLAIN's or SCRAM's. They take the same options, and `sasl.mechanism` decides.
    Password,
    OAuthBearer,
    Kerberos,
    AwsIam,
}

#[rustfmt::skip]
const MODULES: [(&str, Module); 5] = [
    ("org.apache.kafka.common.security.plain.PlainLoginModule", Module::Password),
    ("org.apache.kafka.common.security.scram.ScramLoginModule", Module::Password),
    ("org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule", Module::OAuthBearer),
    ("com.sun.security.auth.module.Krb5LoginModule", Module::Kerberos),
    ("software.amazon.msk.auth.iam.IAMLoginModule", Module::AwsIam),
];

pub(in crate::config) struct Jaas {
    pub(in crate::config) module: Module,
    pub(in crate::config) options: JaasOptions,
}

/// The options of a line, which a login takes out one by one.
#[derive(Default)]
pub(in crate::config) struct JaasOptions(BTreeMap<String, String>);

impl JaasOptions {
    pub(in crate::config) fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Java takes anything but `true` for false.
    pub(super) fn take_flag(&mut self, name: &str) -> bool {
        (self.take(name)).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The options whose names start with `prefix`, without it.
    pub(super) fn take_family(&mut self, prefix: &str) -> Vec<(String, String)> {
        let (family, others) = (std::mem::take(&mut self.0).into_iter())
            .partition::<BTreeMap<_, _>, _>(|(name, _)| name.starts_with(prefix));
        self.0 = others;
        let shorten = |(name, value): (String, _)| (name[prefix.len()..].to_owned(), value);
        family.into_iter().map(shorten).collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn has_family(&self, prefix: &str) -> bool {
        self.0.keys().any(|name| name.starts_with(prefix))
    }

    /// Fails if an option is left: it is misspelt, or is part of a password that lost its quote.
    pub(super) fn finish(mut self, expected: &str) -> Result<(), Error> {
        // These are copied from one login's line to another's.
        self.take("debug");
        self.take("serviceName");
        match self.0.is_empty() {
            true => Ok(()),
            false => Err(refusal(format!("it has an option other than {expected}"))),
        }
    }
}

pub(super) fn refusal(fault: impl std::fmt::Display) -> Error {
    invalid(format!("sasl.jaas.config: {fault}"))
}

type Fault = &'static str;

const SHAPE: Fault = "expected <login module> required name=\"value\" ...;";

pub(in crate::config) fn parse(text: &str) -> Result<Jaas, Fault> {
    if text.len() > MAX_LEN {
        return Err("it is larger than 1 MiB");
    }
    let mut input = Input(text);
    let class = input.word();
    let module = match MODULES
        .iter()
        .find(|(known, _)| class::is_among(class, known))
    {
        Some((_, module)) => *module,
        None if class == "KafkaClient" => {
            return Err("give only what stands between the braces of KafkaClient { ... };");
        }
        None => {
            return Err(
                "it must start with Kafka's PlainLoginModule, ScramLoginModule or \
                 OAuthBearerLoginModule, Sun's Krb5LoginModule or Amazon's IAMLoginModule",
            );
        }
    };
    let flag = input.word().to_ascii_lowercase();
    if !["required", "requisite", "sufficient", "optional"].contains(&flag.as_str()) {
        return Err("the word `required` must follow the login module");
    }
    let mut options = BTreeMap::new();
    while !input.take(';') {
        if input.0.is_empty() {
            return Err("it must end with a semicolon");
        }
        let name = input.word();
        if name.is_empty() || !input.take('=') {
            return Err(SHAPE);
        }
        options.insert(name.to_owned(), input.value()?);
    }
    input.skip_blanks();
    if !input.0.is_empty() && !input.0.starts_with('#') {
        return Err("nothing may follow the semicolon; put a value that holds one in quotes");
    }
    let options = JaasOptions(options);
    Ok(Jaas { module, options })
}

/// What is left to read.
struct Input<'a>(&'a str);

impl<'a> Input<'a> {
    fn skip_blanks(&mut self) {
        loop {
            self.0 = self.0.trim_start();
            // A line copied from a properties file into code keeps its continuation marks.
            let end = match self.0.as_bytes() {
                [b'/', b'/', ..] | [b'\\', b'\r' | b'\n', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                _ => return,
            };
            self.0 = self.0.split_once(end).map_or("", |(_, rest)| rest);
        }
    }

    fn take(&mut self, expected: char) -> bool {
        self.skip_blanks();
        self.0
            .strip_prefix(expected)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self
            .0
            .split_at(self.0.find(|c| !keep(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        self.skip_blanks();
        self.take_while(is_word)
    }

    fn value(&mut self) -> Result<String, Fault> {
        if let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.take(quote)) {
            return self.quoted(quote);
        }
        if self.0.starts_with(['“', '”', '‘', '’']) {
            return Err("it has typographic quotes; use straight ones");
        }
        match self.take_while(|c| !c.is_whitespace() && c != ';') {
            "" => Err(SHAPE),
            bare => Ok(bare.to_owned()),
        }
    }

    /// Reads to the closing quote, with the escapes of Java's `StreamTokenizer`.
    fn quoted(&mut self, quote: char) -> Result<String, Fault> {
        const UNCLOSED: Fault = "a quoted value is not closed";
        let mut value = String::new();
        loop {
            match self.next().ok_or(UNCLOSED)? {
                '\n' | '\r' => return Err(UNCLOSED),
                '\\' => value.push(self.escaped().ok_or(UNCLOSED)?),
                c if c == quote && self.at_end_of_value() => return Ok(value),
                c => value.push(c),
            }
        }
    }

    /// A properties file turns `"a\"b"` into `"a"b"`. A quote that Java could not take as the
    /// end of the value is therefore part of it.
    fn at_end_of_value(&self) -> bool {
        let rest = self.0;
        let after_name = rest.trim_start_matches(is_word);
        rest.is_empty()
            || rest.starts_with(|c: char| c == ';' || c.is_whitespace())
            || ["/*", "\\\n", "\\\r"]
                .iter()
                .any(|mark| rest.starts_with(mark))
            || (after_name.len() < rest.len() && after_name.trim_start().starts_with('='))
    }

    fn escaped(&mut self) -> Option<char> {
        let max_digits = if self.0.starts_with(['0', '1', '2', '3']) {
            3
        } else {
            2
        };
        let digits = self
            .0
            .chars()
            .take(max_digits)
            .take_while(|c| c.is_digit(8))
            .count();
        if let Ok(code) = u8::from_str_radix(&self.0[..digits], 8) {
            self.0 = &self.0[digits..];
            return Some(code.into());
        }
        Some(match self.next()? {
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other => other,
        })
    }

    fn next(&mut self) -> Option<char> {
        let next = self.0.chars().next()?;
        self.0 = &self.0[next.len_utf8()..];
        Some(next)
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || "._-$".contains(c)
}
