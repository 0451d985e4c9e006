//! Charts as SVG: lines over an axis of numbers, and dots for an axis of names.

mod dots;
mod lines;
mod scale;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use sealstone_terminal::escape;

use super::declaration::{Axis, Experiment};
use super::results::{Point, Source, distinct};
use super::setting::Setting;
use scale::Scale;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Okabe and Ito's, which people with any kind of colour blindness can tell apart.
const COLOURS: [RGBColor; 7] = [
    RGBColor(0, 0, 0),
    RGBColor(0, 158, 115),
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
];
/// In plotters' units, which give a font of 13 pixels.
const FONT: (&str, u32) = ("sans-serif", 16);
/// About the width of one of its characters.
const CHARACTER_PIXELS: usize = 7;
const LINE_PIXELS: u32 = 20;

pub(super) struct Chart {
    pub(super) x: Axis,
    /// The heading of the values, with their unit.
    pub(super) values: String,
    /// Whether they are ratios, of which 1 is marked.
    pub(super) is_ratio: bool,
    /// What each colour means.
    pub(super) legend: Vec<String>,
    pub(super) panels: Vec<Panel>,
}

/// All panels of a chart share their scales.
pub(super) struct Panel {
    pub(super) title: [String; 2],
    pub(super) marks: Vec<Mark>,
}

pub(super) struct Mark {
    /// Its place in the legend.
    pub(super) colour: usize,
    pub(super) x: String,
    /// What tells apart the marks of one `x` and colour, on an axis of names.
    pub(super) series: String,
    pub(super) mean: f64,
    pub(super) deviation: f64,
}

impl Chart {
    /// What was measured.
    pub(super) fn of_values(experiment: &Experiment, sources: &[Source]) -> Self {
        let values = format!("{}, {}", experiment.metric.name(), experiment.metric.unit());
        let ours = sources.iter().filter(|source| !source.is_published);
        let value =
            |_: &Source, point: &Point| Some([point.mean(), point.deviation().unwrap_or(0.0)]);
        Self { values, ..Self::of(experiment, ours, value) }
    }

    /// Each setting beside the plain one of the same machine, which lets machines be compared.
    pub(super) fn of_ratios(experiment: &Experiment, sources: &[Source]) -> Self {
        let ratio = |source: &Source, point: &Point| {
            let plain = source.beside(&point.place, Setting::Plain)?;
            let ratio = experiment.metric.slowdown(point.mean(), plain.mean());
            let [a, b] = [point, plain].map(|one| one.deviation().unwrap_or(0.0) / one.mean());
            (point.place.setting != Setting::Plain && ratio.is_normal())
                .then(|| [ratio, ratio * a.hypot(b)])
        };
        let values = "Time as a multiple of plain".into();
        Self { values, is_ratio: true, ..Self::of(experiment, sources.iter(), ratio) }
    }

    /// Colours stand for settings, unless there are several lines in each: then settings get a panel each.
    fn of<'a>(
        experiment: &Experiment,
        sources: impl Iterator<Item = &'a Source> + Clone,
        value: impl Fn(&Source, &Point) -> Option<[f64; 2]>,
    ) -> Self {
        let points = sources.clone().flat_map(|source| source.points_of(experiment.name));
        let all_series = distinct(points.map(|point| point.place.series.clone()));
        let is_by_series = all_series.len() > 1 && !matches!(experiment.x, Axis::Names(_));
        let mut panels = Vec::new();
        for source in sources {
            let marks = |setting: Setting| {
                let points = source
                    .points_of(experiment.name)
                    .filter(|point| point.place.setting == setting);
                Vec::from_iter(points.filter_map(|point| {
                    let ([mean, deviation], series) =
                        (value(source, point)?, point.place.series.clone());
                    let own = all_series.iter().position(|one| *one == series)?;
                    let colour = if is_by_series { own } else { setting as usize };
                    Some(Mark { colour, x: point.place.x.clone(), series, mean, deviation })
                }))
            };
            let panel = |about: String, marks| Panel { title: [source.name.clone(), about], marks };
            if is_by_series {
                panels.extend(Setting::ALL.map(
                    |setting| match Setting::ENCLAVE.contains(&setting) {
                        true => panel(
                            format!("{} ({})", setting.label(), source.enclave()),
                            marks(setting),
                        ),
                        false => panel(setting.label().into(), marks(setting)),
                    },
                ));
            } else {
                let all = Setting::ALL.into_iter().flat_map(marks).collect();
                panels.push(panel(format!("enclave: {}", source.enclave()), all));
            }
        }
        panels.retain(|panel| !panel.marks.is_empty());
        let legend = if is_by_series {
            all_series
        } else {
            Setting::ALL.map(|one| one.label().into()).into()
        };
        Self { x: experiment.x, values: String::new(), is_ratio: false, legend, panels }
    }

    /// `None` if there is nothing to show.
    pub(super) fn to_svg(&self) -> Result<Option<String>> {
        if self.panels.is_empty() {
            return Ok(None);
        }
        let has_names = matches!(self.x, Axis::Names(_));
        let (width, height) = if has_names { dots::size(self) } else { lines::size(self) };
        let legend = self.lay_out_legend(width);
        let legend_height = legend.last().map_or(0, |&(_, (_, y))| y as u32) + LINE_PIXELS;
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (width, legend_height + height))
                .into_drawing_area();
            area.fill(&WHITE)?;
            for (index, (x, y)) in legend {
                area.draw(&Circle::new((x + 5, y + 5), 5, colour(index).filled()))?;
                area.draw_text(&label(&self.legend[index], 40), &FONT.into(), (x + 16, y))?;
            }
            let rest = area.margin(legend_height, 0, 0, 0);
            if has_names { dots::draw(self, &rest) } else { lines::draw(self, &rest) }?;
            area.present()?;
        }
        Ok(Some(svg))
    }

    /// The entries that are used, each with its corner.
    fn lay_out_legend(&self, width: u32) -> Vec<(usize, (i32, i32))> {
        const MARGIN: i32 = 12;
        let (mut x, mut y) = (MARGIN, MARGIN);
        let place = |index: usize| {
            let pixels =
                (label(&self.legend[index], 40).chars().count() * CHARACTER_PIXELS + 36) as i32;
            if x + pixels > width as i32 {
                (x, y) = (MARGIN, y + LINE_PIXELS as i32);
            }
            x += pixels;
            (index, (x - pixels, y))
        };
        (0..self.legend.len())
            .filter(|&index| self.marks().any(|mark| mark.colour == index))
            .map(place)
            .collect()
    }

    fn marks(&self) -> impl Iterator<Item = &Mark> + Clone {
        self.panels.iter().flat_map(|panel| &panel.marks)
    }

    fn value_scale(&self) -> (Scale, String) {
        let scale =
            Scale::of_values(self.marks().map(|mark| [mark.mean, mark.deviation]), self.is_ratio);
        let heading = format!("{}{}", self.values, if scale.is_log() { " (log)" } else { "" });
        (scale, heading)
    }
}

fn colour(index: usize) -> RGBColor {
    COLOURS[index % COLOURS.len()]
}

/// `text` in at most `length` characters that XML allows. Plotters escapes its markup.
fn label(text: &str, length: usize) -> String {
    let text = escape(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    match text.chars().count() > length {
        true => text.chars().take(length - 1).chain(['…']).collect(),
        false => text,
    }
}

/// Writes a panel's title from `left` on, and returns the area below it.
fn draw_title<'a>(area: &Area<'a>, panel: &Panel, left: u32) -> Result<Area<'a>> {
    let length = (area.dim_in_pixel().0 - left) as usize * 10 / (9 * CHARACTER_PIXELS);
    let styles =
        [FONT.into_font().style(FontStyle::Bold).color(&BLACK), FONT.into_font().color(&BLACK)];
    for ((line, text), style) in (0..).zip(&panel.title).zip(styles) {
        area.draw_text(&label(text, length), &style, (left as i32, 8 + 17 * line))?;
    }
    Ok(area.margin(2 * LINE_PIXELS + 4, 0, 0, 0))
}
