//! The results as a chart: each peer's time as a multiple of Sealstone's.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::contest::{Outcome, Role};

/// Okabe and Ito's, which people with any kind of colour blindness can tell apart.
const COLOURS: [RGBColor; 5] = [
    RGBColor(230, 159, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 16);

pub(crate) fn draw(outcomes: &[Outcome], path: &Path) -> Result<()> {
    // For each peer, the multiple and the row of each of its points.
    let mut peers: Vec<(&str, Vec<(f64, f64)>)> = Vec::new();
    for (row, outcome) in outcomes.iter().enumerate() {
        for score in outcome.with_role(Role::Peer) {
            let Some(multiple) = outcome.ratio(score.name, outcome.ours().name) else { continue };
            let point = (multiple, -(row as f64));
            match peers.iter_mut().find(|(name, _)| *name == score.name) {
                Some((_, points)) => points.push(point),
                None => peers.push((score.name, vec![point])),
            }
        }
    }
    let multiples = peers.iter().flat_map(|(_, points)| points).map(|point| point.0);
    let (least, most) = multiples.fold((1.0, 10.0), |(a, b), x| (x.min(a), x.max(b)));
    let (left, right, bottom) = (least / 1.2, most * 2.5, 0.3 - outcomes.len() as f64);

    let area = SVGBackend::new(path, (800, 90 + 22 * outcomes.len() as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let ticks = vec![0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0];
    let ticks = ticks.into_iter().filter(|tick| (left..right).contains(tick)).collect();
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .margin_left(220)
        .x_label_area_size(48)
        .build_cartesian_2d((left..right).log_scale().with_key_points(ticks), bottom..0.7)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .x_label_formatter(&|multiple| format!("{multiple} ×"))
        .x_desc("A peer's time as a multiple of Sealstone's")
        .label_style(FONT)
        .draw()?;

    let label = TextStyle::from(FONT).pos(Pos::new(HPos::Right, VPos::Center));
    for (row, outcome) in outcomes.iter().enumerate() {
        let row = -(row as f64);
        let (x, y) = chart.backend_coord(&(left, row));
        area.draw_text(&outcome.workload, &label, (x - 8, y))?;
        chart.draw_series([PathElement::new([(left, row), (right, row)], BLACK.mix(0.1))])?;
    }
    chart.draw_series([PathElement::new([(1.0, bottom), (1.0, 0.7)], BLACK.stroke_width(2))])?;
    for ((name, points), colour) in peers.into_iter().zip(COLOURS) {
        let dot = move |at| Circle::new(at, 5, colour.filled());
        let dots = points.into_iter().map(|at| Circle::new(at, 5, colour.filled()));
        chart.draw_series(dots)?.label(name).legend(dot);
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(FONT)
        .background_style(WHITE)
        .border_style(BLACK.mix(0.3))
        .draw()?;
    area.present().with_context(|| format!("cannot write {}", path.display()))
}
