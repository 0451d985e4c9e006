//! The report's page, which needs no other file.

use anyhow::Result;
use sealstone_protocol::Size;

use super::super::catalogue::STUDIES;
use super::super::chart::Chart;
use super::super::declaration::{Experiment, Study};
use super::super::journal::{Header, Journal};
use super::super::model::Estimate;
use super::super::published::CREDIT;
use super::super::results::{Absence, Point, Source, distinct, rounded};
use super::super::setting::Setting;
use super::html::Html;
use super::{Draw, model};

/// `sources` has one for each of `journals`, and then the published one.
pub(super) fn make(
    journals: &[Journal],
    sources: &[Source],
    estimates: &[Estimate<'_>],
    draw: Draw<'_>,
) -> Result<String> {
    let mut page = Html::default();
    page.markup(include_str!("head.html")).element(
        "p",
        "Every run's answer was checked; that of TPC-H below scale 1 only against other ways of running it. A mark is a mean, and its whisker one standard deviation to either side. \
        All settings use pages of 4 KiB, as an enclave does.",
    );
    let machines =
        Vec::from_iter(sources.iter().zip(journals).map(|(source, one)| (source, &one.header)));
    machines.iter().for_each(|(source, header)| warn(&mut page, source, header));
    describe(&mut page, &machines);
    page.element("p", CREDIT);

    let was_run = |one: &&Experiment| {
        journals.iter().flat_map(|all| &all.entries).any(|entry| entry.key.experiment == one.name)
    };
    let mut studies: Vec<(&Study, Vec<_>)> = STUDIES
        .iter()
        .map(|study| (study, study.experiments.iter().filter(was_run).collect()))
        .collect();
    studies.retain(|(_, experiments)| !experiments.is_empty());
    page.markup("<nav>");
    for (study, experiments) in &studies {
        page.element("b", study.name);
        for experiment in experiments {
            page.markup("<a href=\"#")
                .markup(experiment.name)
                .markup("\">")
                .text(experiment.title)
                .markup("</a>\n");
        }
    }
    page.markup("<b>Estimates</b><a href=\"#model\">The cost model</a></nav>\n");
    for (study, experiments) in studies {
        page.element("h2", study.name)
            .element("p class=\"source\"", &format!("After {}.", study.source));
        experiments
            .iter()
            .try_for_each(|experiment| section(&mut page, experiment, sources, draw))?;
    }
    model::section(&mut page, estimates, draw)?;
    Ok(page.finish())
}

/// What bears on all figures of a machine.
fn warn(page: &mut Html, source: &Source, Header { machine, conditions, .. }: &Header) {
    let failures = source.absences.iter().filter(|absence| absence.is_failure).count();
    let warnings = [
        machine.lacks_sgx.as_ref().map(|reason| format!("SGX was not measured. {reason} No figure of it is the cost of SGX.")),
        (machine.confidential_vm.as_ref())
            .map(|kind| format!("It is a confidential virtual machine ({kind}), so its plain figures include the cost of that.")),
        machine.lacks_mitigation.as_ref().map(|_| "The mitigation was not measured, for the reason below.".into()),
        machine.is_always_mitigated.then(|| "Its kernel disables store bypass for every process, so plain is slowed as an enclave is.".into()),
        conditions.is_quick.then(|| "This is a quick run, with less data than the papers and fewer runs.".into()),
        (failures > 0).then(|| format!("{failures} of its points failed.")),
    ];
    let warnings = Vec::from_iter(warnings.into_iter().flatten());
    if !warnings.is_empty() {
        page.markup("<p class=\"warning\">")
            .element("b", &format!("{}:", source.name))
            .text(&warnings.join(" "))
            .markup("</p>\n");
    }
}

fn describe(page: &mut Html, machines: &[(&Source, &Header)]) {
    type Cell<'a> = &'a dyn Fn(&Source, &Header) -> String;
    let unless = |reason: Option<&str>| {
        reason.map_or("measured".into(), |reason| format!("not measured: {reason}"))
    };
    let rows: [(&str, Cell<'_>); 10] = [
        ("Machine", &|source, _| source.name.clone()),
        ("Processor", &|_, Header { machine, .. }| {
            format!("{}, {} cores, {}", machine.processor, machine.cores, machine.isa)
        }),
        ("Memory", &|_, Header { machine, .. }| {
            let size =
                machine.memory_bytes.map_or("unknown".into(), |bytes| Size(bytes).to_string());
            format!("{size}; NUMA nodes: {}", machine.numa_nodes)
        }),
        ("System", &|_, header| header.machine.system.clone()),
        ("Confidential VM", &|_, header| {
            header.machine.confidential_vm.clone().unwrap_or("no".into())
        }),
        ("EPC", &|_, header| {
            Some(header.machine.epc_bytes)
                .filter(|&bytes| bytes > 0)
                .map_or("none".into(), |bytes| Size(bytes).to_string())
        }),
        ("Enclave", &|source, header| match &header.conditions.mrenclave {
            Some(measurement) => format!("{}; MRENCLAVE {measurement}", source.enclave()),
            None => source.enclave(),
        }),
        ("Plain with mitigation", &|_, header| unless(header.machine.lacks_mitigation.as_deref())),
        ("Hardware counters", &|_, header| {
            unless((!header.machine.has_hardware_counters).then_some("the system has none"))
        }),
        ("Sealstone", &|_, Header { conditions, .. }| {
            format!("{} {}", conditions.version, conditions.flags.concat().join(" "))
        }),
    ];
    page.table(rows.map(|(heading, cell)| {
        [heading.into()]
            .into_iter()
            .chain(machines.iter().map(|(source, header)| cell(source, header)))
            .collect()
    }));
}

fn section(
    page: &mut Html,
    experiment: &Experiment,
    sources: &[Source],
    draw: Draw<'_>,
) -> Result<()> {
    let Experiment { name, title, about, .. } = *experiment;
    page.markup("<h3 id=\"")
        .markup(name)
        .markup("\">")
        .text(title)
        .markup(" ")
        .element("code", name);
    page.markup("</h3>\n").element("p", about);
    page.figure(draw(name, Chart::of_values(experiment, sources))?, "As measured.");
    page.figure(
        draw(&format!("{name}-ratios"), Chart::of_ratios(experiment, sources))?,
        "Beside the plain setting of the same machine. Above 1 is slower.",
    );
    sources.iter().for_each(|source| explain_absences(page, experiment, source));

    let mut rows = Vec::new();
    for source in sources {
        for place in distinct(source.points_of(name).map(|one| (&one.place.x, &one.place.series))) {
            let is_here = |point: &&Point| (&point.place.x, &point.place.series) == place;
            let cell = |setting| {
                let point = source
                    .points_of(name)
                    .filter(is_here)
                    .find(|one| one.place.setting == setting)?;
                let deviation =
                    point.deviation().map(|deviation| format!(" ± {}", rounded(deviation)));
                Some(rounded(point.mean()) + &deviation.unwrap_or_default())
            };
            let cells = Setting::ALL.map(|setting| cell(setting).unwrap_or("–".into()));
            rows.push(
                [source.name.clone(), experiment.x.show(place.0), place.1.clone()]
                    .into_iter()
                    .chain(cells)
                    .collect(),
            );
        }
    }
    if !rows.is_empty() {
        let headings = ["Machine", experiment.x.heading(), "Series"]
            .into_iter()
            .chain(Setting::ALL.map(Setting::label));
        page.markup("<details>")
            .element("summary", &format!("The figures, in {}", experiment.metric.unit()));
        page.table([headings.map(Into::into).collect()].into_iter().chain(rows))
            .markup("</details>\n");
    }
    Ok(())
}

/// One line for each reason. That of a machine without the mitigation stands once, at the top.
fn explain_absences(page: &mut Html, experiment: &Experiment, source: &Source) {
    let has_mitigation =
        source.points.iter().any(|point| point.place.setting == Setting::Mitigated);
    let all = source.absences.iter().filter(|Absence { place, is_failure, .. }| {
        place.experiment == experiment.name
            && (place.setting != Setting::Mitigated || has_mitigation || *is_failure)
    });
    for (reason, is_failure) in
        distinct(all.clone().map(|absence| (&absence.reason, absence.is_failure)))
    {
        let these = all.clone().filter(|absence| absence.reason == *reason);
        let settings = distinct(these.clone().map(|absence| absence.place.setting));
        let name = |Absence { place, .. }: &Absence| {
            format!("{} {}", place.series, experiment.x.show(&place.x)).trim().to_owned()
        };
        let names = distinct(these.map(name));
        let mut what = if names == [""] { "all points".into() } else { names.join(", ") };
        if !(settings.contains(&Setting::Plain) && settings.contains(&Setting::Inside)) {
            what += &format!(
                " in {}",
                Vec::from_iter(settings.iter().map(|one| one.label())).join("; ")
            );
        }
        let (tag, verdict) = if is_failure {
            ("p class=\"failed\"", "Failed")
        } else {
            ("p class=\"absent\"", "Not measured")
        };
        page.element(tag, &format!("{verdict} on {} ({what}): {reason}", source.name));
    }
}
