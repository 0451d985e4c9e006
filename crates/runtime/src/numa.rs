//! Places threads and memory on NUMA nodes, which an enclave cannot do for itself.

use std::{fs, thread};

use anyhow::{Context, Result, ensure};

const NODES: &str = "/sys/devices/system/node";

/// The nodes that have cores.
pub fn nodes() -> Vec<usize> {
    read_list("has_cpu").unwrap_or_default()
}

/// The cores of `node`.
pub fn cores(node: usize) -> Result<Vec<usize>> {
    let cores = read_list(&format!("node{node}/cpulist")).filter(|cores| !cores.is_empty());
    cores.with_context(|| format!("this machine has no NUMA node {node}, only {:?}", nodes()))
}

/// Takes the memory of this thread, and of those that it starts, from `data`, and runs them on `workers`.
pub fn bind(data: Option<usize>, workers: &[usize]) -> Result<()> {
    if let Some(node) = data {
        cores(node)?;
        system::bind_memory(node).context("cannot apply --data-node")?;
    }
    let cores = workers.iter().map(|&node| cores(node)).collect::<Result<Vec<_>>>()?.concat();
    if !cores.is_empty() {
        system::bind_thread(&cores).context("cannot apply --worker-node")?;
    }
    Ok(())
}

/// Whether [`bind`] works, and gives all cores of `workers`. A container may allow neither.
pub fn try_out(data: usize, workers: &[usize]) -> Result<()> {
    let attempt = || {
        bind(Some(data), workers)?;
        let all: usize = workers.iter().map(|&node| cores(node).map_or(0, |all| all.len())).sum();
        ensure!(super::default_threads() >= all, "this process may not use all cores of two nodes");
        Ok(())
    };
    thread::scope(|scope| scope.spawn(attempt).join().expect("it does not panic"))
}

/// Runs `work` on `node`. The kernel takes an enclave's pages from the node that loads it.
pub(super) fn run_on<T>(node: Option<usize>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(node) = node else { return work() };
    let before = core_affinity::get_core_ids().unwrap_or_default();
    system::bind_thread(&cores(node)?)?;
    let result = work();
    system::bind_thread(&Vec::from_iter(before.iter().map(|core| core.id)))?;
    result
}

fn read_list(name: &str) -> Option<Vec<usize>> {
    parse_list(&fs::read_to_string(format!("{NODES}/{name}")).ok()?)
}

/// Such as `0-3,8`.
fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for range in text.trim().split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        numbers.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}

#[cfg(target_os = "linux")]
mod system {
    use std::io::{Error, Result};

    use libc::{MPOL_BIND, SYS_sched_setaffinity, SYS_set_mempolicy, c_ulong, syscall};

    const BITS: usize = c_ulong::BITS as usize;

    fn mask(members: &[usize]) -> Vec<c_ulong> {
        let mut mask = vec![0; members.iter().max().map_or(0, |last| last / BITS) + 1];
        members.iter().for_each(|member| mask[member / BITS] |= 1 << (member % BITS));
        mask
    }

    pub(super) fn bind_memory(node: usize) -> Result<()> {
        let mask = mask(&[node]);
        // SAFETY: the kernel reads one bit fewer than it is told, which is the whole mask.
        let status =
            unsafe { syscall(SYS_set_mempolicy, MPOL_BIND, mask.as_ptr(), mask.len() * BITS + 1) };
        if status == 0 { Ok(()) } else { Err(Error::last_os_error()) }
    }

    pub(super) fn bind_thread(cores: &[usize]) -> Result<()> {
        let mask = mask(cores);
        // SAFETY: the kernel reads that many bytes.
        let status =
            unsafe { syscall(SYS_sched_setaffinity, 0, size_of_val(&*mask), mask.as_ptr()) };
        if status == 0 { Ok(()) } else { Err(Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::io::{ErrorKind, Result};

    pub(super) fn bind_memory(_node: usize) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub(super) fn bind_thread(_cores: &[usize]) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_lists_are_read() {
        assert_eq!(parse_list("0-2,8,32-33\n"), Some(vec![0, 1, 2, 8, 32, 33]));
        assert_eq!((parse_list("\n"), parse_list("0-x")), (Some(Vec::new()), None));
    }

    #[test]
    fn the_kernel_confirms_a_binding() {
        let Some(&node) = nodes().first() else { return };
        thread::spawn(move || match bind(Some(node), &[node]) {
            Ok(()) => {
                let maps = fs::read_to_string("/proc/thread-self/numa_maps").unwrap();
                assert!(maps.contains(&format!(" bind:{node}")), "{maps}");
            }
            Err(error) => assert_eq!(error.to_string(), "cannot apply --data-node"),
        })
        .join()
        .unwrap();
    }
}
