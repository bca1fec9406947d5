//! Line charts as SVG: panels two abreast under one legend.

use crate::harness::compare::RATE;
use crate::harness::report::data::{Data, Figure, distinct};
use crate::harness::report::svg::{self, Scale, WIDTH, dot, text};

const PANEL: (f64, f64) = (WIDTH / 2.0, 300.0);
/// Left, top, right and bottom of the plot within its panel.
const PLOT: [f64; 4] = [62.0, 32.0, 416.0, 250.0];

pub struct Panel {
    pub study: &'static str,
    pub measure: &'static str,
    pub title: &'static str,
    pub x_label: &'static str,
    /// Of the rates, to CAS's.
    pub shows_ratios: bool,
}

pub fn draw(data: &Data, panels: &[Panel], cores: &str) -> String {
    let is_drawn = |of: &&Figure| panels.iter().any(|panel| panel.study == of.study);
    let rows = distinct(data.figures.iter().filter(is_drawn).map(|of| &*of.row));
    let content = panels.iter().enumerate().map(|(at, panel)| {
        let (x, y) = (PANEL.0 * (at % 2) as f64, PANEL.1 * (at / 2) as f64);
        let content = draw_panel(data, panel, cores, &rows);
        format!("<g transform='translate({x} {y})'>\n{content}</g>\n")
    });
    let height = PANEL.1 * panels.len().div_ceil(2) as f64;
    svg::frame(
        &rows,
        (&String::from_iter(content), height),
        &data.conditions[0],
    )
}

/// Both distances have the same axes.
fn draw_panel(data: &Data, panel: &Panel, cores: &str, rows: &[&str]) -> String {
    let [left, top, right, bottom] = PLOT;
    let value = |of: &Figure| {
        if panel.shows_ratios {
            of.ratio[0]
        } else {
            of.value
        }
    };
    let all =
        (data.figures.iter()).filter(|of| of.study == panel.study && of.measure == panel.measure);
    let scale = Scale::fitting(panel.measure, all.clone().map(value));
    let points = distinct(all.map(|of| of.point.as_str()));
    let x_of = |at: usize| left + (right - left) * (at as f64 + 0.25) / (points.len() as f64 - 0.5);
    let y_of = |share: f64| bottom - (bottom - top) * share;

    let title = format!("{}: {cores} cores", panel.title);
    let mut svg = text(left, 18.0, "font-size='13' font-weight='bold'", &title);
    for (share, label) in scale.ticks() {
        let y = y_of(share);
        svg += &format!("<path d='M{left} {y:.1}H{right}' stroke='#e2e2e2'/>\n");
        svg += &text(
            left - 6.0,
            y + 4.0,
            "text-anchor='end' font-size='11'",
            &label,
        );
    }
    let centred = "text-anchor='middle'";
    for (at, point) in points.iter().enumerate() {
        svg += &text(x_of(at), bottom + 17.0, centred, point);
    }
    svg += &text((left + right) / 2.0, bottom + 35.0, centred, panel.x_label);
    let y_label = match panel.measure {
        RATE if panel.shows_ratios => "rate over that of CAS",
        RATE => "million records a second",
        _ => "time from when a record was due",
    };
    let upright = "text-anchor='middle' transform='rotate(-90)'";
    svg += &text(-(top + bottom) / 2.0, 14.0, upright, y_label);
    let excerpt = data.excerpt([panel.study, panel.measure, cores]);
    // The first rows matter most, so they go on top.
    for row in rows.iter().rev() {
        let place = |(at, point): (usize, &&str)| {
            Some((
                x_of(at),
                y_of(scale.share_of(value(excerpt.find(point, row)?))),
            ))
        };
        let places = Vec::from_iter(points.iter().enumerate().filter_map(place));
        let path = String::from_iter(places.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")));
        let colour = svg::colour(row, rows);
        svg += &format!(
            "<polyline points='{path}' fill='none' stroke='{colour}' stroke-width='2'/>\n"
        );
        svg.extend(places.iter().map(|(x, y)| dot(*x, *y, 2.6, colour)));
    }
    svg
}
