//! A server's words, without the secrets that it may repeat in them.

use crate::config::quote::{self, HIDDEN};
use crate::net::setup::link::printable;

/// A server may cut a secret short, or escape parts of it. This much of one gives a word away.
const TELLING_LEN: usize = 8;

/// What has been sent to a server, and must not come back into an error.
#[derive(Clone, Default)]
pub(super) struct Sent(Vec<String>);

impl Sent {
    pub fn add_secret(&mut self, secret: &str) {
        self.0
            .extend((!secret.is_empty()).then(|| secret.to_owned()));
    }

    /// For a name, which is a secret if it has been swapped with one.
    pub fn add_id(&mut self, id: &str) {
        if quote::id(id) != id {
            self.add_secret(id);
        }
    }

    /// `text` for one line of a log, with each word hidden that has a piece of a secret in it.
    pub fn hidden_in(&self, text: &str) -> String {
        let text: Vec<char> = text.chars().take(2000).collect();
        let mut is_secret = vec![false; text.len()];
        let is_inside_word = |at: Option<usize>| {
            at.and_then(|at| text.get(at))
                .is_some_and(|c| c.is_alphanumeric())
        };
        for secret in &self.0 {
            let len = secret.chars().take(TELLING_LEN).count();
            for (at, piece) in text.windows(len).enumerate() {
                // A very short one is a part of many words by chance.
                let is_chance = len < 4
                    && (is_inside_word(at.checked_sub(1)) || is_inside_word(Some(at + len)));
                if !is_chance && secret.contains(&String::from_iter(piece)) {
                    is_secret[at..at + len].fill(true);
                }
            }
        }
        let marked: Vec<_> = text.into_iter().zip(is_secret).collect();
        let is_gap =
            |&(c, is_secret): &(char, bool)| !is_secret && (c.is_whitespace() || c.is_control());
        let words = marked.chunk_by(|one, next| is_gap(one) == is_gap(next));
        let shown = words.map(|word| match word.iter().any(|(_, is_secret)| *is_secret) {
            true => HIDDEN.to_owned(),
            false => word.iter().map(|(c, _)| c).collect(),
        });
        printable(&String::from_iter(shown))
    }
}
