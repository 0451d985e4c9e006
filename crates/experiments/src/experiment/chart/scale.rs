//! An axis whose ticks are round, or are the values that were tried.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use sealstone_protocol::Size;

/// Values that span more than this get a logarithmic scale.
const LINEAR_SPAN: f64 = 30.0;

#[derive(Clone)]
pub(super) struct Scale {
    range: Range<f64>,
    is_log: bool,
    is_bytes: bool,
    ticks: Vec<f64>,
}

impl Scale {
    /// For means with their deviations. It starts at 0 unless it is logarithmic.
    pub(super) fn of_values(values: impl Iterator<Item = [f64; 2]> + Clone, has_one: bool) -> Self {
        let values = values.chain(has_one.then_some([1.0, 0.0]));
        let least = values.clone().map(|[mean, _]| mean).fold(f64::MAX, f64::min);
        // One wild run must not squeeze all the others.
        let most =
            values.map(|[mean, deviation]| mean + deviation.min(mean / 2.0)).fold(0.0, f64::max);
        if least > 0.0 && most / least > LINEAR_SPAN {
            let powers = least.log10().floor() as i32..=most.log10().ceil() as i32;
            let ticks = Vec::from_iter(powers.map(|power| round(1, power)));
            let range = ticks[0]..ticks[ticks.len() - 1];
            let ticks = ticks.iter().copied().step_by(ticks.len().div_ceil(7)).collect();
            return Self { range, is_log: true, is_bytes: false, ticks };
        }
        let most = if most > 1e-9 { most * 1.03 } else { 1.0 };
        let power = (most / 6.0).log10().floor() as i32;
        let step = [1, 2, 5].into_iter().find(|&step| round(6 * step, power) >= most).unwrap_or(10);
        let steps = (most / round(step, power)).ceil() as u32;
        let ticks = Vec::from_iter((0..=steps).map(|count| round(count * step, power)));
        Self { range: 0.0..ticks[ticks.len() - 1], is_log: false, is_bytes: false, ticks }
    }

    /// For the values that an experiment has tried, of which there is one at least.
    pub(super) fn of_places(mut places: Vec<f64>, is_bytes: bool) -> Self {
        places.sort_by(f64::total_cmp);
        places.dedup();
        let (least, most) = (places[0], places[places.len() - 1]);
        let is_log = is_bytes && least > 0.0;
        let range = match is_log {
            true => least / 1.5..most * 1.5,
            false => {
                let margin = if most > least { (most - least) / 20.0 } else { 1.0 };
                least - margin..most + margin
            }
        };
        let mut scale = Self { range, is_log, is_bytes, ticks: Vec::new() };
        // The share of the axis that a label needs.
        let room = if is_bytes { 0.17 } else { 0.07 };
        for place in places {
            if scale.ticks.last().is_none_or(|&last| scale.share(place) - scale.share(last) > room)
            {
                scale.ticks.push(place);
            }
        }
        scale
    }

    /// For `count` rows, of which the first is at 0 and the others below.
    pub(super) fn of_rows(count: usize) -> Self {
        Self { range: 0.5 - count as f64..0.5, is_log: false, is_bytes: false, ticks: Vec::new() }
    }

    pub(super) fn is_log(&self) -> bool {
        self.is_log
    }

    /// How far along the axis `value` is, from 0 to 1.
    fn share(&self, value: f64) -> f64 {
        let Range { start, end } = self.range;
        let [start, value, end] = [start, value.max(start).min(end), end]
            .map(|one| if self.is_log { one.ln() } else { one });
        (value - start) / (end - start)
    }
}

/// The float that is closest to `digits` × 10^`power`, and so prints as that.
fn round(digits: u32, power: i32) -> f64 {
    format!("{digits}e{power}").parse().expect("it is a number")
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        first + (f64::from(last - first) * self.share(*value)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        if self.is_bytes { Size(*value as usize).to_string() } else { value.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_the_values() {
        let ticks =
            |means: &[f64]| Scale::of_values(means.iter().map(|&mean| [mean, 0.0]), false).ticks;
        assert_eq!(ticks(&[0.1, 0.28]), [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]);
        assert_eq!(ticks(&[400.0, 1490.0]), [0.0, 500.0, 1000.0, 1500.0, 2000.0]);
        assert_eq!(ticks(&[0.02, 40.0]), [0.01, 0.1, 1.0, 10.0, 100.0]);
        assert_eq!(ticks(&[0.0]).last(), Some(&1.0));
    }
}
