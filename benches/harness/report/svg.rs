//! What the charts have in common: a frame with a legend, colours, and scales.

use crate::harness::compare::RATE;
use crate::harness::designs::ROWS;

pub const WIDTH: f64 = 880.0;
const LEGEND_COLUMNS: usize = 4;
/// The first seven are told apart with any colour vision.
const COLOURS: [&str; 10] = [
    "#0072b2", "#d55e00", "#e69f00", "#009e73", "#222222", "#cc79a7", "#888888", "#56b4e9",
    "#7b3294", "#8c510a",
];

/// A design has the same one in every chart. Any other row goes by its place among `rows`.
pub fn colour(row: &str, rows: &[&str]) -> &'static str {
    let in_the_list = ROWS.iter().position(|it| it.name == row);
    let at = in_the_list.or_else(|| Some(ROWS.len() + rows.iter().position(|it| *it == row)?));
    COLOURS[at.unwrap_or(0) % COLOURS.len()]
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

pub fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(
        "<text x='{x:.1}' y='{y:.1}' {attributes}>{}</text>\n",
        escaped(content)
    )
}

pub fn dot(x: f64, y: f64, radius: f64, colour: &str) -> String {
    format!("<circle cx='{x:.1}' cy='{y:.1}' r='{radius}' fill='{colour}'/>\n")
}

/// `content`, which is `height` high, under a legend of the rows.
pub fn frame(rows: &[&str], (content, height): (&str, f64), description: &str) -> String {
    let top = 12.0 + 20.0 * rows.len().div_ceil(LEGEND_COLUMNS) as f64;
    let height = top + height;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
         viewBox='0 0 {WIDTH} {height}' font-family='Helvetica, Arial, DejaVu Sans, sans-serif' \
         font-size='12' fill='#222'>\n<desc>{}</desc>\n<rect width='100%' height='100%' fill='#fff'/>\n",
        escaped(description)
    );
    for (at, row) in rows.iter().enumerate() {
        let x = 66.0 + 200.0 * (at % LEGEND_COLUMNS) as f64;
        let y = 18.0 + 20.0 * (at / LEGEND_COLUMNS) as f64;
        svg += &(dot(x, y, 5.0, colour(row, rows)) + &text(x + 12.0, y + 4.0, "", row));
    }
    svg + &format!("<g transform='translate(0 {top})'>\n{content}</g>\n</svg>\n")
}

/// Linear from zero for rates and ratios, and logarithmic from 10 ns for times.
pub struct Scale {
    is_time: bool,
    step: f64,
    steps: u32,
}

impl Scale {
    pub fn fitting(measure: &str, values: impl Iterator<Item = f64>) -> Self {
        let is_time = measure != RATE;
        let highest = values.map(|it| height_of(is_time, it)).fold(1e-4, f64::max);
        let magnitude = 10f64.powf((highest / 6.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|n| n * magnitude);
        let step = match is_time {
            true => 1.0,
            false => steps.find(|step| highest / step <= 6.0).unwrap_or(highest),
        };
        Self {
            is_time,
            step,
            steps: (highest / step).ceil() as u32,
        }
    }

    /// How far along the axis a value lies, from zero to one.
    pub fn share_of(&self, value: f64) -> f64 {
        height_of(self.is_time, value) / (self.step * f64::from(self.steps))
    }

    /// Each with its share of the axis.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let label = |tick: u32| match self.is_time {
            true => {
                let unit = ["ns", "µs", "ms", "s", "ks"][(tick as usize + 1) / 3];
                format!("{} {unit}", 10u32.pow((tick + 1) % 3))
            }
            false => ((f64::from(tick) * self.step * 1e6).round() / 1e6).to_string(),
        };
        (0..=self.steps).map(move |tick| (f64::from(tick) / f64::from(self.steps), label(tick)))
    }
}

fn height_of(is_time: bool, value: f64) -> f64 {
    match is_time {
        true => value.max(10.0).log10() - 1.0,
        false => value,
    }
}
