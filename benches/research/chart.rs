//! Line charts as SVG: panels two abreast under one legend.

use crate::data::{Data, Figure};

const PANEL: (f64, f64) = (440.0, 300.0);
const LEGEND_HEIGHT: f64 = 56.0;
/// Left, top, right and bottom of the plot within its panel.
const PLOT: [f64; 4] = [62.0, 32.0, 416.0, 250.0];

/// How a row is drawn. Colours are told apart with any colour vision, and dashes help in print.
#[derive(Clone, Copy)]
pub struct Line {
    pub row: &'static str,
    pub label: &'static str,
    pub colour: &'static str,
    /// References are thin and dashed; empty for an accumulator.
    pub dashes: &'static str,
}

#[derive(Clone, Copy)]
pub enum Axis {
    Rate,
    ShareOfFloor,
    /// Logarithmic.
    Latency,
}

pub struct Panel {
    pub study: &'static str,
    pub title: &'static str,
    pub x_label: &'static str,
    pub y: Axis,
}

impl Axis {
    fn label(self) -> &'static str {
        match self {
            Self::Rate => "million records a second",
            Self::ShareOfFloor => "share of the floor's rate",
            Self::Latency => "time for one append",
        }
    }

    fn height_of(self, figure: &Figure) -> f64 {
        match self {
            Self::Rate => figure.value,
            Self::ShareOfFloor => figure.ratio[0],
            Self::Latency => figure.value.max(10.0).log10() - 1.0,
        }
    }

    /// Evenly spaced heights from zero to at least `highest`, with their labels.
    fn ticks(self, highest: f64) -> Vec<(f64, String)> {
        let magnitude = 10f64.powf((highest / 6.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|n| n * magnitude);
        let step = match self {
            Self::Latency => 1.0,
            _ => steps.find(|step| highest / step <= 6.0).unwrap_or(highest),
        };
        let label = |height: f64| match self {
            Self::Latency => {
                let power = height as usize + 1;
                let unit = ["ns", "µs", "ms", "s"][power / 3];
                format!("{} {unit}", 10u32.pow(power as u32 % 3))
            }
            _ => ((height * 100.0).round() / 100.0).to_string(),
        };
        let heights = (0..=(highest / step).ceil() as u32).map(|n| f64::from(n) * step);
        heights.map(|height| (height, label(height))).collect()
    }
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' {attributes}>{content}</text>\n")
}

fn stroke(line: Line, points: &[(f64, f64)]) -> String {
    let Line { colour, dashes, .. } = line;
    let (width, dashes) = if dashes.is_empty() {
        (2.6, "none")
    } else {
        (1.6, dashes)
    };
    let points = String::from_iter(points.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")));
    format!(
        "<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='{width}' \
         stroke-dasharray='{dashes}' stroke-linejoin='round'/>\n"
    )
}

pub fn draw(data: &Data, panels: &[Panel], lines: &[Line]) -> String {
    let width = 2.0 * PANEL.0;
    let height = LEGEND_HEIGHT + PANEL.1 * panels.len().div_ceil(2) as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='Helvetica, Arial, DejaVu Sans, sans-serif' \
         font-size='12' fill='#222'>\n<rect width='100%' height='100%' fill='#fff'/>\n"
    );
    let columns = lines.len().div_ceil(2);
    for (at, line) in lines.iter().enumerate() {
        let x = PLOT[0] + (at / 2) as f64 * (width - PLOT[0]) / columns as f64;
        let y = 18.0 + 20.0 * (at % 2) as f64;
        svg += &stroke(*line, &[(x, y), (x + 28.0, y)]);
        svg += &text(x + 35.0, y + 4.0, "", line.label);
    }
    for (at, panel) in panels.iter().enumerate() {
        let (x, y) = (
            PANEL.0 * (at % 2) as f64,
            LEGEND_HEIGHT + PANEL.1 * (at / 2) as f64,
        );
        let content = draw_panel(data, panel, lines);
        svg += &format!("<g transform='translate({x} {y})'>\n{content}</g>\n");
    }
    svg + "</svg>\n"
}

fn draw_panel(data: &Data, panel: &Panel, lines: &[Line]) -> String {
    let [left, top, right, bottom] = PLOT;
    let points = data.points(panel.study);
    let figures = |line: &Line| {
        let each = points
            .iter()
            .map(|point| data.find(panel.study, point, line.row));
        Vec::from_iter(
            each.enumerate()
                .filter_map(|(at, figure)| Some((at, figure?))),
        )
    };
    let heights = lines
        .iter()
        .flat_map(figures)
        .map(|(_, of)| panel.y.height_of(of));
    let ticks = panel.y.ticks(heights.fold(0.01, f64::max));
    let highest = ticks.last().map_or(1.0, |(height, _)| *height);
    let x_of = |at: usize| left + (right - left) * (at as f64 + 0.25) / (points.len() as f64 - 0.5);
    let y_of = |height: f64| bottom - (bottom - top) * height / highest;

    let mut svg = text(left, 18.0, "font-size='13' font-weight='bold'", panel.title);
    for (height, label) in &ticks {
        let y = y_of(*height);
        svg += &format!("<path d='M{left} {y:.1}H{right}' stroke='#e2e2e2'/>\n");
        svg += &text(
            left - 6.0,
            y + 4.0,
            "text-anchor='end' font-size='11'",
            label,
        );
    }
    let centred = "text-anchor='middle'";
    let mut note = "";
    for (at, point) in points.iter().enumerate() {
        let mut label = point.to_string();
        if (data.find(panel.study, point, lines[0].row)).is_some_and(|of| of.cores != "near") {
            label.push('*');
            note = " (* cores not near)";
        }
        svg += &text(x_of(at), bottom + 17.0, centred, &label);
    }
    let x_label = format!("{}{note}", panel.x_label);
    svg += &text((left + right) / 2.0, bottom + 35.0, centred, &x_label);
    let upright = "text-anchor='middle' transform='rotate(-90)'";
    svg += &text(-(top + bottom) / 2.0, 14.0, upright, panel.y.label());
    // The first lines matter most, so they go on top.
    for line in lines.iter().rev() {
        let place = |(at, figure)| (x_of(at), y_of(panel.y.height_of(figure)));
        let places = Vec::from_iter(figures(line).into_iter().map(place));
        svg += &stroke(*line, &places);
        for (x, y) in places {
            svg += &format!(
                "<circle cx='{x:.1}' cy='{y:.1}' r='2.6' fill='{}'/>\n",
                line.colour
            );
        }
    }
    svg
}
