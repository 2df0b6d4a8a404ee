//! The ratios as bars on a logarithmic scale, each with its range and its target.

use std::error::Error;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::{Comparison, Report};

const MET: RGBColor = RGBColor(0, 114, 178);
const MISSED: RGBColor = RGBColor(213, 94, 0);
const ROW_PIXELS: u32 = 24;

pub fn svg(report: &Report) -> Result<String, Box<dyn Error>> {
    let mut svg = String::new();
    let rows = report.measured.len() + report.failed.len();
    let size = (900, 110 + ROW_PIXELS * rows as u32);
    draw(report, rows, &SVGBackend::with_string(&mut svg, size).into_drawing_area())?;
    Ok(svg)
}

fn draw(
    report: &Report,
    rows: usize,
    area: &DrawingArea<SVGBackend, plotters::coord::Shift>,
) -> Result<(), Box<dyn Error>> {
    area.fill(&WHITE)?;
    let reach = |it: &Comparison| it.ratio.max.max(it.row.target().unwrap_or(0.0));
    let least = report.measured.iter().map(|it| it.ratio.min / 2.0).fold(1.0, f64::min);
    let most = 4.0 * report.measured.iter().map(reach).fold(10.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .caption("Matching: how many times as fast the index is", ("sans-serif", 20))
        .margin(12)
        .margin_left(230)
        .x_label_area_size(44)
        .build_cartesian_2d((least..most).log_scale(), -(rows as f64) + 0.5..0.5)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 14))
        .x_label_formatter(&|ratio| format!("{ratio}x"))
        .x_desc("median and range of the rounds; an upright stroke marks the target")
        .draw()?;

    let plot = chart.plotting_area();
    let write = |text: String, at: (f64, f64), side: HPos| {
        let style = TextStyle::from(("sans-serif", 14)).pos(Pos::new(side, VPos::Center));
        let (x, y) = plot.map_coordinate(&at);
        let gap = if matches!(side, HPos::Left) { 8 } else { -8 };
        area.draw(&Text::new(text, (x + gap, y), style))
    };
    let mut heights = (0..rows).map(|row| -(row as f64));
    for (it, y) in report.measured.iter().zip(&mut heights) {
        let (ratio, colour) = (it.ratio, if it.met == Some(false) { MISSED } else { MET });
        plot.draw(&Rectangle::new([(least, y + 0.3), (ratio.median, y - 0.3)], colour.filled()))?;
        plot.draw(&PathElement::new([(ratio.min, y), (ratio.max, y)], BLACK))?;
        if let Some(target) = it.row.target() {
            let stroke = [(target, y - 0.45), (target, y + 0.45)];
            plot.draw(&PathElement::new(stroke, BLACK.stroke_width(2)))?;
        }
        write(it.row.to_string(), (least, y), HPos::Right)?;
        write(format!("{:.1}x", ratio.median), (reach(it), y), HPos::Left)?;
    }
    for (it, y) in report.failed.iter().zip(heights) {
        write(it.row.to_string(), (least, y), HPos::Right)?;
        write(it.reason.clone(), (least, y), HPos::Left)?;
    }
    Ok(area.present()?)
}
