//! The flags that every command takes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::RangedU64ValueParser;
use sealstone_operators::{Factor, InstructionSet, Unroll};
use sealstone_protocol::{MAX_THREADS, Placement, Size};
use sealstone_terminal::Notices;

use super::names::Named;
use crate::profile::{Conditions, Profile};
use crate::{Kind, Options, Runtime, default_threads, numa};

/// The runtime that a command is to start.
#[derive(Args)]
#[command(next_help_heading = "Runtime")]
pub struct Settings {
    /// What runs the operators
    #[arg(long, global = true, value_enum, default_value_t = Kind::Auto)]
    runtime: Kind,
    /// Worker threads [default: one per core]
    #[arg(long, global = true, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_THREADS as u64))]
    threads: Option<usize>,
    /// Memory for the operators, such as 512MiB [default: 3/4 of the machine's]
    #[arg(long, global = true, value_name = "SIZE")]
    memory: Option<Size>,
    /// Copy a benchmark's input into the enclave first, or read it where it is
    #[arg(long, global = true, value_parser = Placement::parser(), default_value = "inside")]
    data: Placement,
    /// Instruction set of the kernels [default: the best here]
    #[arg(long, global = true, value_parser = InstructionSet::parser())]
    isa: Option<InstructionSet>,
    /// One unroll factor for every kernel; 1 gives the paper's unoptimised loops
    #[arg(long, global = true, value_name = "FACTOR", value_parser = parse_unroll)]
    unroll: Option<Unroll>,
    /// Take the unroll factors from a profile that `tune` has saved
    #[arg(long, global = true, value_name = "FILE", env = "SEALSTONE_PROFILE")]
    profile: Option<PathBuf>,
    /// An image that `cargo xtask build-enclave` made [default: the one beside or in this program]
    #[arg(long, global = true, value_name = "FILE", env = "SEALSTONE_ENCLAVE")]
    enclave: Option<PathBuf>,
    /// Disable speculative store bypass on the workers, as an enclave does
    #[arg(long, global = true)]
    mitigation: bool,
    /// Use pages of 4 KiB, as an enclave does
    #[arg(long, global = true)]
    no_huge_pages: bool,
    /// Take all memory from this NUMA node
    #[arg(long, global = true, value_name = "N")]
    data_node: Option<usize>,
    /// Run all threads on these NUMA nodes
    #[arg(long, global = true, value_name = "N[,N]", value_delimiter = ',')]
    worker_node: Vec<usize>,
}

impl Settings {
    /// Without the profile, which only `start_runtime` reads.
    pub fn options(&self) -> Options {
        Options {
            // Counted here, since the thread that loads the enclave sees the cores of one node.
            threads: self.threads.or(self.data_node.map(|_| default_threads())),
            memory_bytes: self.memory.map(|size| size.0),
            placement: self.data,
            instruction_set: self.isa,
            unroll: self.unroll.unwrap_or_default(),
            image: self.enclave.clone(),
            mitigation: self.mitigation,
            huge_pages: !self.no_huge_pages,
            data_node: self.data_node,
            notices: Notices::printed(),
            ..Options::new(self.runtime)
        }
    }

    /// Places this process, whose files are read and written on no more threads than the workers
    /// are, or the cores.
    pub fn apply_to_host(&self) -> Result<()> {
        numa::bind(self.data_node, &self.worker_node)?;
        let cores = default_threads();
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(cores).min(cores));
        // This fails only if a program that calls `main` has a pool of its own.
        _ = pool.build_global();
        Ok(())
    }

    /// The flags with which another process runs on the same terms, for a command that itself
    /// sets the threads and varies the others.
    pub fn inherited_flags(&self) -> Result<Vec<[String; 2]>> {
        let varied = [
            ("--data", self.data == Placement::Outside),
            ("--unroll", self.unroll.is_some()),
            ("--mitigation", self.mitigation),
            ("--data-node", self.data_node.is_some()),
            ("--worker-node", !self.worker_node.is_empty()),
        ];
        if let Some((flag, _)) = varied.iter().find(|(_, is_given)| *is_given) {
            bail!("the experiments choose {flag} themselves");
        }
        let path = |path: &Option<PathBuf>| path.as_deref().map(path_as_text).transpose();
        let flags = [
            ("--memory", self.memory.map(|Size(bytes)| bytes.to_string())),
            ("--isa", self.isa.map(|isa| isa.word().into())),
            ("--profile", path(&self.profile)?),
            ("--enclave", path(&self.enclave)?),
        ];
        Ok(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).collect())
    }

    /// Starts the runtime, with the unroll factors of any profile.
    pub fn start_runtime(&self) -> Result<Runtime> {
        self.start_runtime_with(Notices::printed())
    }

    /// The same, but what is worth saying of it goes to `notices`.
    pub fn start_runtime_with(&self, notices: Notices) -> Result<Runtime> {
        let path = self.profile.as_deref().filter(|_| self.unroll.is_none());
        let profile = path.map(Profile::read).transpose()?;
        let mut runtime = self.start_untuned_runtime(notices.clone())?;
        if let Some(profile) = profile {
            let tuned_for = profile.tuned_for;
            let here = Conditions::of(&runtime);
            if tuned_for != here {
                notices.give(format_args!("the profile was tuned for {tuned_for}, not {here}"));
            }
            runtime.set_unroll(profile.unroll);
        }
        Ok(runtime)
    }

    /// Starts the runtime, whatever profile is named.
    pub fn start_untuned_runtime(&self, notices: Notices) -> Result<Runtime> {
        let runtime = Runtime::start(&Options { notices: notices.clone(), ..self.options() })?;
        if self.runtime == Kind::Auto {
            let warning =
                if runtime.kind() == Kind::Hw { "" } else { ", which does not protect data" };
            notices.give(format_args!("using the {} runtime{warning}", runtime.kind()));
        }
        Ok(runtime)
    }
}

/// `path` as an argument that can be written into a journal.
pub fn path_as_text(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("{} is not named in UTF-8", path.display()))?.into())
}

fn parse_unroll(text: &str) -> Result<Unroll, String> {
    match text.parse().ok().and_then(Factor::new) {
        Some(Factor::ONE) => Ok(Unroll::NONE),
        Some(factor) => Ok(Unroll::uniform(factor)),
        None => {
            let factors: Vec<_> = Factor::ALL.iter().map(Factor::to_string).collect();
            Err(format!("the kernels are compiled for {}", factors.join(", ")))
        }
    }
}
