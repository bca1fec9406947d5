//! The reader properties of Kafka's console producer: how a line becomes a record.

use batchwright::{Header, Record};
use memchr::memmem::Finder;

use crate::Outcome;

pub const HELP: &str = "\
Reader properties, with their defaults:
  parse.key=false          a line is KEY<tab>VALUE
  key.separator=<tab>
  parse.headers=false      a line starts with NAME:VALUE,NAME:VALUE<tab>
  headers.delimiter=<tab>  headers.separator=,  headers.key.separator=:
  null.marker              a key, value or header value equal to this is null
  ignore.error=false       send a line that lacks a separator without that part

The exit status is 0 only if every record was acknowledged (sent, with acks=0) or, with spool.dir, synced to disk.";

pub struct LineFormat {
    pub parse_key: bool,
    parse_headers: bool,
    ignore_error: bool,
    key_separator: Separator,
    headers_delimiter: Separator,
    headers_separator: Separator,
    headers_key_separator: Separator,
    null_marker: Option<Vec<u8>>,
}

impl LineFormat {
    pub fn new(properties: &[(&str, &str)]) -> Outcome<Self> {
        let mut unread = properties.to_vec();
        let mut take = |name: &str| {
            let last = unread
                .iter()
                .rfind(|(key, _)| key.trim() == name)
                .map(|(_, value)| *value);
            unread.retain(|(key, _)| key.trim() != name);
            last
        };
        let mut flag = |name| match take(name)
            .unwrap_or("false")
            .trim()
            .to_ascii_lowercase()
            .parse()
        {
            Ok(flag) => Ok(flag),
            Err(_) => Err(format!("the reader property {name} must be true or false")),
        };
        let (parse_key, parse_headers, ignore_error) = (
            flag("parse.key")?,
            flag("parse.headers")?,
            flag("ignore.error")?,
        );
        let mut separator = |name, default| Separator::new(name, take(name).unwrap_or(default));
        let format = Self {
            parse_key,
            parse_headers,
            ignore_error,
            key_separator: separator("key.separator", "\t")?,
            headers_delimiter: separator("headers.delimiter", "\t")?,
            headers_separator: separator("headers.separator", ",")?,
            headers_key_separator: separator("headers.key.separator", ":")?,
            null_marker: take("null.marker").map(Vec::from),
        };
        if let Some((key, _)) = unread.first() {
            return Err(format!("unknown reader property {key}: `produce --help` lists them, and producer settings go in --command-property").into());
        }
        let [one, two, three] = [
            &format.headers_delimiter,
            &format.headers_separator,
            &format.headers_key_separator,
        ]
        .map(Separator::bytes);
        if parse_headers && (one == two || one == three || two == three) {
            return Err(
                "headers.delimiter, headers.separator and headers.key.separator must all differ"
                    .into(),
            );
        }
        Ok(format)
    }

    /// The record of one line. `headers` starts empty, and holds the record's headers.
    #[inline(always)]
    pub fn parse<'l: 'h, 'h>(
        &self,
        mut line: &'l [u8],
        headers: &'h mut Vec<Header<'l>>,
    ) -> Result<Record<'h>, String> {
        if self.parse_headers
            && let Some(list) = self.field(&mut line, &self.headers_delimiter)?
        {
            self.parse_headers(self.nullable(list).unwrap_or_default(), headers)?;
        }
        let key = if self.parse_key {
            self.field(&mut line, &self.key_separator)?
        } else {
            None
        };
        Ok(Record {
            key: key.and_then(|key| self.nullable(key)),
            value: self.nullable(line),
            headers,
            ..Record::default()
        })
    }

    fn parse_headers<'l>(
        &self,
        mut list: &'l [u8],
        headers: &mut Vec<Header<'l>>,
    ) -> Result<(), String> {
        while !list.is_empty() {
            let mut pair;
            (pair, list) = self.headers_separator.split(list).unwrap_or((list, &[]));
            let (name, value) = match self.field(&mut pair, &self.headers_key_separator)? {
                Some(name) => (name, self.nullable(pair)),
                None => (pair, None),
            };
            let name = self
                .nullable(name)
                .ok_or("a header's name cannot be the null marker")?;
            let name = str::from_utf8(name).map_err(|_| "a header's name is not UTF-8")?;
            headers.push(Header { name, value });
        }
        Ok(())
    }

    /// Takes what comes before `separator` off the front of `text`.
    #[inline]
    fn field<'l>(
        &self,
        text: &mut &'l [u8],
        separator: &Separator,
    ) -> Result<Option<&'l [u8]>, String> {
        match separator.split(text) {
            Some((field, rest)) => {
                *text = rest;
                Ok(Some(field))
            }
            None if self.ignore_error => Ok(None),
            None => Err(separator.missing.clone()),
        }
    }

    #[inline]
    fn nullable<'l>(&self, field: &'l [u8]) -> Option<&'l [u8]> {
        (self.null_marker.as_deref() != Some(field)).then_some(field)
    }
}

struct Separator {
    finder: Finder<'static>,
    /// The error for a line without it.
    missing: String,
}

impl Separator {
    fn new(property: &str, text: &str) -> Result<Self, String> {
        let shown = match text {
            "" => return Err(format!("the reader property {property} cannot be empty")),
            "\t" => "a tab".to_owned(),
            r"\t" => r"a backslash and a t; for a tab, leave it unset".to_owned(),
            _ => format!("{text:?}"),
        };
        Ok(Self {
            finder: Finder::new(text).into_owned(),
            missing: format!("found no {property} ({shown})"),
        })
    }

    fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    #[inline]
    fn split<'l>(&self, text: &'l [u8]) -> Option<(&'l [u8], &'l [u8])> {
        let at = self.finder.find(text)?;
        Some((&text[..at], &text[at + self.bytes().len()..]))
    }
}

// `tests/kafka/cli_produce.rs` compares whole records with those of Kafka's console producer.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_does_not_fit_the_format_says_what_it_lacks() {
        let format = LineFormat::new(&[
            ("parse.key", "TRUE"),
            ("parse.headers", "true"),
            ("null.marker", "-"),
        ])
        .unwrap();
        for (line, fault) in [
            (&b"plain"[..], "found no headers.delimiter (a tab)"),
            (b"a:1\tvalue", "found no key.separator (a tab)"),
            (b"a\tk\tv", "found no headers.key.separator (\":\")"),
            (b"-:1\tk\tv", "a header's name cannot be the null marker"),
            (b"\xff:1\tk\tv", "a header's name is not UTF-8"),
        ] {
            assert_eq!(format.parse(line, &mut Vec::new()).unwrap_err(), fault);
        }
        assert_eq!(
            format.parse(b"\t\xff\t\xfe", &mut Vec::new()),
            Ok(Record::new(b"\xfe").key(b"\xff"))
        );
    }

    #[test]
    fn bad_properties_are_named() {
        for (key, value) in [
            ("parse.keys", "true"),
            ("parse.key", "yes"),
            ("key.separator", ""),
            ("headers.separator", ":"),
        ] {
            let error = LineFormat::new(&[("parse.headers", "true"), (key, value)])
                .err()
                .unwrap();
            assert!(error.to_string().contains(key), "{error}");
        }
    }
}
