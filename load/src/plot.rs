//! Charts, as SVG text.

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::figure;

const WIDTH: u32 = 860;
const FONT: &str = "sans-serif";
/// Okabe and Ito's colours, which stay apart under colour blindness.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(204, 121, 167),
    RGBColor(0, 0, 0),
];

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// One bar of [`bars`].
pub struct Bar {
    /// What it stands for.
    pub label: String,
    /// Its length.
    pub value: f64,
    /// The least and the greatest of several measurements.
    pub spread: Option<(f64, f64)>,
    /// Bars of one group have one colour.
    pub group: usize,
}

/// Horizontal bars from zero, each with its figure.
pub fn bars(title: &str, unit: &str, bars: &[Bar]) -> std::io::Result<String> {
    let end = |bar: &Bar| bar.spread.map_or(bar.value, |(_, high)| high);
    let most = bars.iter().map(end).filter(|&end| end > 0.0).reduce(f64::max).unwrap_or(1.0);
    render(110 + 34 * bars.len() as u32, |area| {
        let mut chart = ChartBuilder::on(area)
            .caption(title, (FONT, 20))
            .margin(14)
            .margin_left(260)
            .x_label_area_size(44)
            .build_cartesian_2d(0.0..most * 1.15, 0.0..bars.len().max(1) as f64)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .x_desc(unit)
            .x_label_formatter(&|&value| figure::short(value))
            .label_style((FONT, 15))
            .draw()?;
        for (place, bar) in bars.iter().rev().enumerate() {
            let (y, colour) = (place as f64 + 0.5, COLOURS[bar.group % COLOURS.len()]);
            let plot = chart.plotting_area();
            plot.draw(&Rectangle::new([(0.0, y - 0.35), (bar.value, y + 0.35)], colour.filled()))?;
            if let Some((low, high)) = bar.spread {
                plot.draw(&PathElement::new([(low, y), (high, y)], BLACK.stroke_width(2)))?;
            }
            let (right, middle) = chart.backend_coord(&(end(bar), y));
            area.draw(&Text::new(figure::short(bar.value), (right + 6, middle - 6), (FONT, 15)))?;
            area.draw(&Text::new(bar.label.as_str(), (14, middle - 6), (FONT, 15)))?;
        }
        Ok(())
    })
}

/// Latency by percentile, with the tail stretched, from named [curves](crate::network::Latency).
pub fn latencies(title: &str, curves: &[(String, Vec<(f64, f64)>)]) -> std::io::Result<String> {
    let points = || curves.iter().flat_map(|(_, curve)| curve);
    let nines = points().map(|point| point.0).fold(1.0, f64::max);
    let least_us = points().map(|point| point.1).fold(10.0, f64::min).max(0.1);
    let most_us = points().map(|point| point.1).fold(100.0, f64::max);
    render(480, |area| {
        let mut chart = ChartBuilder::on(area)
            .caption(title, (FONT, 20))
            .margin(14)
            .margin_right(36)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(0.0..nines, (least_us..most_us * 1.5).log_scale())?;
        let percentile = |&nines: &f64| {
            format!(
                "{:.*}%",
                (nines as usize).saturating_sub(2),
                100.0 - 100.0 * 0.1f64.powf(nines)
            )
        };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_labels(nines as usize + 1)
            .x_desc("percentile")
            .y_desc("µs")
            .x_label_formatter(&percentile)
            .y_label_formatter(&|&us| figure::short(us))
            .label_style((FONT, 15))
            .draw()?;
        for ((name, curve), colour) in curves.iter().zip(COLOURS.iter().cycle()) {
            let style = colour.stroke_width(2);
            let line = chart.draw_series(LineSeries::new(curve.iter().copied(), style))?;
            line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .background_style(WHITE.mix(0.85))
            .label_font((FONT, 15))
            .draw()
    })
}

fn render(
    height: u32,
    draw: impl FnOnce(&DrawingArea<SVGBackend<'_>, Shift>) -> Drawn,
) -> std::io::Result<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
    let drawn = area.fill(&WHITE).and_then(|()| draw(&area)).and_then(|()| area.present());
    drop(area);
    drawn.map(|()| svg).map_err(std::io::Error::other)
}
