//! Every ordering stronger than Relaxed, made one step weaker.

use std::fs;
use std::path::{Path, PathBuf};

use crate::scratch::files_in;
use crate::{Mutant, Result};

const MODELLED: [&str; 4] = [
    "src/accumulator",
    "src/pool",
    "src/sync",
    "src/producer/send/tracked/queue.rs",
];
/// The models have stand-ins for these.
const REPLACED: [&str; 2] = ["parker.rs", "per_thread.rs"];
/// The two halves of one pair, by the text after each and its weakening. They order two changes to
/// a count, and loom always makes those in the order in which it runs them.
const BEYOND_LOOM: [(&str, &str); 2] = [
    (", Ordering::Relaxed, repay)", "Relaxed"),
    (", Ordering::Relaxed, replace)", "Release"),
];

pub fn weakenings(root: &Path) -> Result<Vec<Mutant>> {
    let mut mutants = Vec::new();
    for part in MODELLED {
        let is_replaced = |path: &PathBuf| REPLACED.iter().any(|name| path.ends_with(name));
        for path in files_in(&root.join(part))?
            .into_iter()
            .filter(|path| !is_replaced(path))
        {
            let source = fs::read_to_string(&path)?;
            mutants.extend(weakenings_in(path.strip_prefix(root)?, &source));
        }
    }
    Ok(mutants)
}

fn weakenings_in(file: &Path, source: &str) -> Vec<Mutant> {
    let mut mutants = Vec::new();
    for ordering in ["Acquire", "Release", "AcqRel", "SeqCst"] {
        for (at, _) in source.match_indices(ordering) {
            let (before, after) = (&source[..at], &source[at + ordering.len()..]);
            let line = before.rsplit('\n').next().unwrap_or_default();
            let in_a_word =
                before.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
            if in_a_word || line.contains("//") {
                continue;
            }
            let number = 1 + before.matches('\n').count();
            let is_seen = |weaker: &&&str| {
                !(BEYOND_LOOM.iter()).any(|(text, to)| after.starts_with(text) && to == *weaker)
            };
            let replacements = weaker(ordering, before).iter().filter(is_seen);
            mutants.extend(replacements.map(|replacement| Mutant {
                name: format!("{}:{number}: {ordering} to {replacement}", file.display()),
                file: file.into(),
                span: at..at + ordering.len(),
                replacement,
            }));
        }
    }
    mutants
}

/// Only orderings that the operation allows: another would panic, and pass for caught.
fn weaker(ordering: &str, before: &str) -> &'static [&'static str] {
    match (ordering, enclosing_call(before)) {
        ("SeqCst", ("load", _) | ("compare_exchange" | "compare_exchange_weak", 3)) => &["Acquire"],
        ("SeqCst", ("fetch_update", 1)) => &["Acquire"],
        ("SeqCst", ("store", _)) => &["Release"],
        ("SeqCst", _) => &["AcqRel"],
        ("AcqRel", _) => &["Acquire", "Release"],
        _ => &["Relaxed"],
    }
}

/// The name of the call that `before` ends inside, and the position among its arguments.
fn enclosing_call(before: &str) -> (&str, usize) {
    let (mut depth, mut position) = (0, 0);
    for (at, character) in before.char_indices().rev() {
        match character {
            '(' if depth == 0 => {
                let mut words = before[..at].rsplit(|c: char| !c.is_alphanumeric() && c != '_');
                return (words.next().unwrap_or_default(), position);
            }
            '(' => depth -= 1,
            ')' => depth += 1,
            ',' if depth == 0 => position += 1,
            _ => {}
        }
    }
    ("", 0)
}

#[test]
fn each_ordering_in_code_is_weakened_to_one_that_is_allowed() {
    let source = "// Acquire pairs with Release.
        a.load(Ordering::SeqCst); Released;
        a.store(f(1, 2), SeqCst);
        a.compare_exchange(f(1, 2), 3, SeqCst, SeqCst);
        a.swap(0, Ordering::AcqRel); a.store(0, Ordering::Release);";
    let found = weakenings_in(Path::new("f"), source);
    let expected = [
        "f:5: Release to Relaxed",
        "f:5: AcqRel to Acquire",
        "f:5: AcqRel to Release",
        "f:2: SeqCst to Acquire",
        "f:3: SeqCst to Release",
        "f:4: SeqCst to AcqRel",
        "f:4: SeqCst to Acquire",
    ];
    assert_eq!(Vec::from_iter(found.iter().map(|m| &m.name)), expected);
}
