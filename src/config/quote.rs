//! What a message may repeat of the user's text.
//!
//! Secrets get pasted into the wrong setting, and lines get joined and split. So text is shown only
//! if it has the shape of what it is meant to be, and keys, tokens and made-up passwords have none.

use std::path::Path;

pub(crate) const HIDDEN: &str = "[hidden]";

const MAX_LEN: usize = 200;
/// The longest path that a system takes.
const MAX_PATH_LEN: usize = 4096;
/// A lone word of more letters may be a password.
const MAX_LONE_WORD_LEN: usize = 6;

/// The name of a user, a host, a profile or a variable.
pub(crate) fn id(text: &str) -> &str {
    if is_plain(text) { text } else { HIDDEN }
}

/// A key that no table has. What follows a break in a password reads as a key too.
pub(super) fn key(text: &str) -> Option<&str> {
    let has_parts = text.trim_matches(['.', '_', '-']).contains(['.', '_', '-']);
    (is_plain(text) && (has_parts || text.len() <= MAX_LONE_WORD_LEN)).then_some(text)
}

/// What should be a number, a choice or a class.
pub(super) fn value(text: &str) -> &str {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || "-.,_".contains(c));
    let is_number = text.len() <= 20 && unit.len() <= 3 && unit.len() < text.len();
    let is_constant = text.contains(['_', '-']) && !text.contains(char::is_lowercase);
    let is_class = text.matches('.').count() >= 2;
    match is_number || is_constant || is_class || text.len() <= MAX_LONE_WORD_LEN {
        true => id(text),
        false => HIDDEN,
    }
}

/// As much of a path as exists is no secret, whatever it looks like.
pub(crate) fn path(path: &Path) -> String {
    const NO_PATH: &str = "[hidden, as it looks like a secret or a file's content, not its name]";

    let text = path.to_string_lossy();
    let is_real = |part: &&Path| part.parent().is_some() && part.exists();
    let real = (text.len() <= MAX_PATH_LEN).then(|| path.ancestors().find(is_real));
    match real.flatten() {
        Some(real) if is_plain(&path.strip_prefix(real).unwrap_or(path).to_string_lossy()) => {
            text.into_owned()
        }
        Some(real) => real.join(HIDDEN).display().to_string(),
        None if text.contains(['/', '\\', '.']) && is_plain(&text) => text.into_owned(),
        None => NO_PATH.to_owned(),
    }
}

/// A value with placeholders, which may have a secret beside them.
pub(super) fn template(text: &str) -> String {
    let inside = text.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
    let Some(inside) = inside.filter(|it| it.len() <= MAX_PATH_LEN && !it.contains('}')) else {
        return id(text).to_owned();
    };
    let part = |part: &str| match part.contains('/') {
        true => path(Path::new(part)),
        false => id(part).to_owned(),
    };
    format!(
        "${{{}}}",
        Vec::from_iter(inside.split(':').map(part)).join(":")
    )
}

/// Short, and made of words and the marks that join them in names.
fn is_plain(text: &str) -> bool {
    let is_mark = |c: char| " ._-/\\:@,~${}[]".contains(c);
    // A stray backslash joins the next line of a file to this one.
    let starts_secret = |(at, _)| {
        let ends = ["password", "config", "key", "pem", "secret", "info"];
        ends.iter().any(|end| text[..at].ends_with(end))
    };
    text.len() <= MAX_LEN
        && !text.match_indices([':', ' ']).any(starts_secret)
        && text.split(is_mark).all(is_word)
}

/// `12`, `p12`, `truststore2` and `OAuthBearerLoginModule` are words. Random text seldom is.
fn is_word(text: &str) -> bool {
    let has_one_case = !text.contains(char::is_lowercase) || !text.contains(char::is_uppercase);
    if text.chars().all(char::is_alphanumeric) && has_one_case && text.chars().count() <= 8 {
        return true;
    }
    let letters = text.trim_end_matches(|c: char| c.is_ascii_digit());
    let letters: Vec<char> = letters.chars().collect();
    let stretches = letters.chunk_by(|one, next| one.is_uppercase() == next.is_uppercase());
    let is_syllable = |stretch: &[char]| match stretch[0].is_uppercase() {
        true => stretch.len() <= if has_one_case { 12 } else { 5 },
        false => (2..=15).contains(&stretch.len()),
    };
    // In camel case a capital and what follows it come to four letters or more, on the whole.
    let count = stretches.clone().count();
    text.len() <= 48
        && letters.iter().all(|c| c.is_alphabetic())
        && count * 2 <= letters.len() + 1
        && stretches.into_iter().all(is_syllable)
}
