//! Tables in Markdown.

use super::data::{Excerpt, Figure};

/// Each line is a label and its cells. One with no cell filled is left out.
pub fn markdown(
    (corner, columns): (&str, &[impl AsRef<str>]),
    lines: impl IntoIterator<Item = (String, Vec<String>)>,
) -> String {
    let head = Vec::from_iter(columns.iter().map(AsRef::as_ref)).join(" | ");
    let body = (lines.into_iter())
        .filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()))
        .map(|(label, cells)| format!("| {label} | {} |\n", cells.join(" | ")));
    let rule = "--:|".repeat(columns.len());
    format!(
        "| {corner} | {head} |\n|---|{rule}\n{}",
        String::from_iter(body)
    )
}

pub fn of_excerpt(excerpt: &Excerpt<'_>) -> String {
    let rows = excerpt.rows();
    let line = |point: &str| {
        let cell = |row: &&str| excerpt.find(point, row).map(Figure::text);
        let cells = rows.iter().map(cell).map(Option::unwrap_or_default);
        (point.into(), cells.collect())
    };
    markdown(("Load", &rows), excerpt.points().into_iter().map(line))
}
