//! Means that Lutsch et al. measured on SGX hardware, arranged as our experiments are.

use super::results::{Place, Point, Source};
use super::setting::Setting;

pub(super) const CREDIT: &str = "The published figures are means of the measurements that accompany \
    Lutsch et al., “Benchmarking Analytical Query Processing in Intel SGXv2”, EDBT 2025. They are of the authors' own code, \
    on two Xeon Gold 6326 with SGX, and on 16 threads unless an experiment sets them.";

/// A heading, and then an experiment, a series, a place on its axis and a figure for each setting.
const TABLE: &str = include_str!("published.tsv");

pub(super) fn source() -> Source {
    let mut points = Vec::new();
    for line in TABLE.lines().skip(1) {
        let mut fields = line.split('\t').map(String::from);
        let [experiment, series, x] =
            [(); 3].map(|()| fields.next().expect("a test reads the table"));
        for (setting, figure) in
            Setting::ALL.into_iter().zip(fields).filter(|(_, figure)| figure != "-")
        {
            let place = Place {
                experiment: experiment.clone(),
                series: series.clone(),
                x: x.clone(),
                setting,
            };
            let values = vec![figure.parse().expect("a test reads the table")];
            points.push(Point { place, values, scratch_bytes: None, command: String::new() });
        }
    }
    let name = "Published by Lutsch et al.".into();
    Source { name, runtime: "hw".into(), is_published: true, points, absences: Vec::new() }
}

#[cfg(test)]
#[path = "../../../../tests/support/data.rs"]
mod data;

#[cfg(test)]
mod tests {
    use super::super::catalogue;
    use super::*;

    #[test]
    fn each_figure_was_published_for_its_setting_and_unit() {
        let points = source().points;
        let Some(files) = data::files("") else { return };
        let path = files.iter().find(|path| path.ends_with("published-sgxv2.csv")).unwrap();
        let records: Vec<_> =
            csv::Reader::from_path(path).unwrap().into_records().map(Result::unwrap).collect();
        assert!(points.len() > 200);
        for Point { place, values, .. } in points {
            let setting =
                ["plain", "plain_mitigation", "sgx", "sgx_data_outside"][place.setting as usize];
            let unit =
                catalogue::all().find(|one| one.name == place.experiment).unwrap().metric.unit();
            let is_it = |record: &csv::StringRecord| {
                (&record[2], &record[6], record[7].parse())
                    == (setting, &*unit.replace(' ', ""), Ok(values[0]))
            };
            assert!(records.iter().any(is_it), "{} {values:?}", place.experiment);
        }
    }
}
