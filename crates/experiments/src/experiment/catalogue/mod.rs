//! Every experiment.

mod databases;
mod sgxv2;
mod teebench;

use super::declaration::{Experiment, Study};

pub(super) const STUDIES: [Study; 4] =
    [sgxv2::STUDY, teebench::STUDY, databases::STANLITE, databases::DUCKDB_SGX2];

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

pub(super) fn all() -> impl Iterator<Item = &'static Experiment> {
    STUDIES.iter().flat_map(|study| study.experiments)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::Parser;

    use super::super::declaration::Plan;
    use super::*;
    use crate::Bench;

    #[derive(Parser)]
    struct Cli {
        #[command(subcommand)]
        bench: Bench,
        #[command(flatten)]
        settings: sealstone_runtime::flags::Settings,
    }

    #[test]
    fn every_case_is_a_command_of_its_own() {
        let files = ["--files", "a b.csv", "c.csv", "--on=k"].map(String::from);
        let mut names = HashSet::new();
        for experiment in all() {
            assert!(
                names.insert(experiment.name)
                    && !["all", "list", "merge"].contains(&experiment.name)
            );
            for (is_quick, epc_bytes) in [(true, 0), (false, 127 * GIB)] {
                let plan = Plan {
                    is_quick,
                    threads: 24,
                    epc_bytes,
                    has_hardware_counters: true,
                    files: Some(files.clone()),
                    check_rdma: || Ok(()),
                };
                let mut commands = HashSet::new();
                for case in
                    (experiment.cases)(&plan).into_iter().filter(|one| !one.arguments.is_empty())
                {
                    let words = ["bench".into()].into_iter().chain(case.arguments.clone());
                    if let Err(error) = Cli::try_parse_from(words) {
                        panic!("{}: {error}", experiment.name);
                    }
                    assert!(commands.insert(case.arguments), "{} repeats a case", experiment.name);
                }
                assert!(!commands.is_empty());
            }
        }
    }
}
