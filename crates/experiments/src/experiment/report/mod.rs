//! Writes the tables, the charts and the page, each of them whole or not at all.

mod html;
mod model;
mod page;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sealstone_files::Replacement;

use super::chart::Chart;
use super::journal::Journal;
use super::published;
use super::results::Source;

/// Returns the path of the page.
pub(super) fn write(journals: &[Journal], folder: &Path) -> Result<PathBuf> {
    let charts = folder.join("charts");
    fs::create_dir_all(&charts).with_context(|| format!("cannot create {}", charts.display()))?;
    let mut sources = Source::all_of(journals);
    sources.push(published::source());
    let published = &sources[journals.len()];
    let estimates =
        Vec::from_iter(sources.iter().flat_map(|one| super::model::estimates(one, published)));

    tables::write_results(&sources, folder.join("results.csv"))?;
    tables::write_estimates(&estimates, folder.join("model.csv"))?;
    let mut draw = |name: &str, chart: Chart| {
        let Some(svg) = chart.to_svg()? else { return Ok(None) };
        save(&charts.join(format!("{name}.svg")), &svg).map(|()| Some(svg))
    };
    let path = folder.join("report.html");
    save(&path, &page::make(journals, &sources, &estimates, &mut draw)?).map(|()| path)
}

/// Saves a chart under a name, and returns it unless it is empty.
type Draw<'a> = &'a mut dyn FnMut(&str, Chart) -> Result<Option<String>>;

fn save(path: &Path, text: &str) -> Result<()> {
    Replacement::write_whole(path, text.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}
