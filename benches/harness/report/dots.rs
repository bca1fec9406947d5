//! A chart that suits any loads: a line for each, with a dot for each row.

use super::data::Excerpt;
use super::svg::{self, Scale, WIDTH, dot, text};

const LEFT: f64 = 300.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 30.0;
const LINE: f64 = 30.0;

pub fn draw(excerpt: &Excerpt<'_>, conditions: &str) -> String {
    let (points, rows) = (excerpt.points(), excerpt.rows());
    let scale = Scale::fitting(excerpt.measure, excerpt.figures.iter().map(|of| of.value));
    let (x_of, bottom) = (
        |share: f64| LEFT + (RIGHT - LEFT) * share,
        TOP + LINE * points.len() as f64,
    );
    let mut content = text(20.0, 16.0, "font-weight='bold'", &excerpt.title());
    for (share, label) in scale.ticks() {
        let x = x_of(share);
        content += &format!("<path d='M{x:.1} {TOP}V{bottom}' stroke='#e2e2e2'/>\n");
        content += &text(x, bottom + 16.0, "text-anchor='middle'", &label);
    }
    for (line, point) in points.iter().enumerate() {
        let top = TOP + LINE * line as f64;
        content += &format!("<path d='M20 {top}H{RIGHT}' stroke='#e2e2e2'/>\n");
        content += &text(LEFT - 10.0, top + 19.0, "text-anchor='end'", point);
        for (at, row) in rows.iter().enumerate() {
            // Each a little lower than the last, so that equals do not hide one another.
            let y = top + LINE * (at + 1) as f64 / (rows.len() + 1) as f64;
            content.extend(excerpt.find(point, row).map(|figure| {
                dot(
                    x_of(scale.share_of(figure.value)),
                    y,
                    3.5,
                    svg::colour(row, &rows),
                )
            }));
        }
    }
    svg::frame(&rows, (&content, bottom + 28.0), conditions)
}
