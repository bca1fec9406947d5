//! The names of Java classes, whose work is built in.

/// Whether `written` is one of the classes in `known`, which white space separates. Some platforms
/// shade a class by putting a prefix before its package. A namesake in another package is another
/// class, which may get other credentials.
pub(super) fn is_among(written: &str, known: &str) -> bool {
    known.split_whitespace().any(|known| {
        let is_shaded = |prefix: &str| prefix.is_empty() || prefix.ends_with('.');
        written.strip_suffix(known).is_some_and(is_shaded)
            || known.rsplit('.').next() == Some(written)
    })
}
