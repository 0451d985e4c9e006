//! A line through each series' means, with a whisker of one deviation to either side.

use anyhow::Result;
use plotters::prelude::*;

use super::super::declaration::Axis;
use super::{Area, Chart, FONT, Mark, Scale, colour, draw_title};

const PANEL_PIXELS: (u32, u32) = (380, 300);

/// The rows and the columns of panels.
fn grid(chart: &Chart) -> (usize, usize) {
    let columns = if chart.panels.len() == 4 { 2 } else { chart.panels.len().min(3) };
    (chart.panels.len().div_ceil(columns), columns)
}

pub(super) fn size(chart: &Chart) -> (u32, u32) {
    let (rows, columns) = grid(chart);
    ((PANEL_PIXELS.0 * columns as u32).max(560), PANEL_PIXELS.1 * rows as u32)
}

pub(super) fn draw(chart: &Chart, area: &Area<'_>) -> Result<()> {
    let place = |mark: &Mark| mark.x.parse::<f64>().ok().filter(|x| x.is_finite());
    let places = Vec::from_iter(chart.marks().filter_map(place));
    if places.is_empty() {
        return Ok(());
    }
    let (xs, (ys, heading)) =
        (Scale::of_places(places, matches!(chart.x, Axis::Bytes(_))), chart.value_scale());
    for (panel, area) in chart.panels.iter().zip(area.split_evenly(grid(chart))) {
        let area = draw_title(&area, panel, 66)?;
        let mut plot = ChartBuilder::on(&area)
            .margin(4)
            .margin_right(24)
            .x_label_area_size(44)
            .y_label_area_size(62)
            .build_cartesian_2d(xs.clone(), ys.clone())?;
        plot.configure_mesh()
            .x_desc(chart.x.heading())
            .y_desc(&heading)
            .label_style(FONT)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        if chart.is_ratio {
            let range = xs.range();
            plot.draw_series([PathElement::new(
                [(range.start, 1.0), (range.end, 1.0)],
                BLACK.mix(0.6),
            )])?;
        }
        for index in 0..chart.legend.len() {
            let marks = panel.marks.iter().filter(|mark| mark.colour == index);
            let mut points = Vec::from_iter(marks.filter_map(|mark| Some((place(mark)?, mark))));
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (colour, line) = (colour(index), points.iter().map(|(x, mark)| (*x, mark.mean)));
            plot.draw_series([PathElement::new(
                Vec::from_iter(line.clone()),
                colour.stroke_width(2),
            )])?;
            plot.draw_series(line.map(|at| Circle::new(at, 3, colour.filled())))?;
            plot.draw_series(points.iter().map(|&(x, Mark { mean, deviation, .. })| {
                PathElement::new([(x, mean - deviation), (x, mean + deviation)], colour)
            }))?;
        }
    }
    Ok(())
}
