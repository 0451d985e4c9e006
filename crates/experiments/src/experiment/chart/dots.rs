//! A row for each name, with a dot at each mean and a whisker of one deviation to either side.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::super::results::distinct;
use super::{Area, CHARACTER_PIXELS, Chart, FONT, Mark, Scale, colour, draw_title, label};

const ROW_PIXELS: u32 = 22;
/// The title and the axis.
const FRAME_PIXELS: u32 = 100;

/// The `x` and the series of each row. Those of one `x` are together.
fn rows(chart: &Chart) -> Vec<[&str; 2]> {
    let xs = distinct(chart.marks().map(|mark| &*mark.x));
    let mut rows = distinct(chart.marks().map(|mark| [&*mark.x, &*mark.series]));
    rows.sort_by_key(|[x, _]| xs.iter().position(|one| one == x));
    rows
}

fn name([x, series]: [&str; 2]) -> String {
    label(&if series.is_empty() { x.into() } else { format!("{x} · {series}") }, 48)
}

fn names_pixels(chart: &Chart) -> u32 {
    let names = rows(chart).into_iter().map(name).chain([chart.x.heading().into()]);
    (names.map(|name| name.chars().count()).max().unwrap_or(0) * CHARACTER_PIXELS + 24) as u32
}

pub(super) fn size(chart: &Chart) -> (u32, u32) {
    let width = names_pixels(chart) + (340 * chart.panels.len() as u32).max(560);
    (width, FRAME_PIXELS + ROW_PIXELS * rows(chart).len() as u32)
}

pub(super) fn draw(chart: &Chart, whole: &Area<'_>) -> Result<()> {
    let (rows, left, (values, heading)) = (rows(chart), names_pixels(chart), chart.value_scale());
    let (range, colours) = (values.range(), distinct(chart.marks().map(|mark| mark.colour)));
    let right_aligned =
        |font: FontDesc<'static>| font.color(&BLACK).pos(Pos::new(HPos::Right, VPos::Center));
    let bold = right_aligned(FONT.into_font().style(FontStyle::Bold));
    whole.draw_text(chart.x.heading(), &bold, (left as i32, 31))?;

    let areas = whole.margin(0, 0, left, 0).split_evenly((1, chart.panels.len()));
    for (number, (panel, area)) in chart.panels.iter().zip(areas).enumerate() {
        let area = draw_title(&area, panel, 12)?;
        let mut plot = ChartBuilder::on(&area)
            .margin(4)
            .margin_left(12)
            .margin_right(24)
            .x_label_area_size(44)
            .build_cartesian_2d(values.clone(), Scale::of_rows(rows.len()))?;
        plot.configure_mesh()
            .x_desc(&heading)
            .label_style(FONT)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        for (index, row) in rows.iter().enumerate() {
            let y = -(index as f64);
            if index % 2 == 0 {
                let corners = [(range.start, y + 0.5), (range.end, y - 0.5)];
                plot.draw_series([Rectangle::new(corners, BLACK.mix(0.04).filled())])?;
            }
            if number == 0 {
                let y = plot.backend_coord(&(range.start, y)).1 - whole.get_base_pixel().1;
                whole.draw_text(&name(*row), &right_aligned(FONT.into_font()), (left as i32, y))?;
            }
        }
        if chart.is_ratio {
            let ends = [(1.0, 0.5), (1.0, 0.5 - rows.len() as f64)];
            plot.draw_series([PathElement::new(ends, BLACK.mix(0.6))])?;
        }
        for Mark { colour: index, x, series, mean, deviation } in &panel.marks {
            let row = rows.iter().position(|row| *row == [x, series]).unwrap_or(0);
            // Equal values must not hide one another.
            let lane = colours.iter().position(|one| one == index).unwrap_or(0);
            let y = 0.22 * ((colours.len() - 1) as f64 / 2.0 - lane as f64) - row as f64;
            plot.draw_series([PathElement::new(
                [(mean - deviation, y), (mean + deviation, y)],
                colour(*index),
            )])?;
            plot.draw_series([Circle::new((*mean, y), 4, colour(*index).filled())])?;
        }
    }
    Ok(())
}
