//! Notes what an operator chooses, and adds up the time that workers spend in each of its phases.

use alloc::string::String;
use alloc::vec::Vec;
use core::{fmt, iter};

use sealstone_operators::Observer;
use spin::mutex::SpinMutex;

use crate::Platform;
use crate::choice::Choice;

pub(super) struct Stopwatch<'a> {
    pub(super) choice: Choice,
    platform: &'a dyn Platform,
    /// Each worker locks only its own.
    laps: Vec<SpinMutex<Laps>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Laps {
    began: u64,
    totals: Vec<(&'static str, u64)>,
}

fn add(totals: &mut Vec<(&'static str, u64)>, phase: &'static str, ticks: u64) {
    match totals.iter_mut().find(|(name, _)| *name == phase) {
        Some((_, total)) => *total = total.wrapping_add(ticks),
        None => totals.push((phase, ticks)),
    }
}

impl<'a> Stopwatch<'a> {
    pub(super) fn new(platform: &'a dyn Platform, threads: usize) -> Self {
        let laps = iter::repeat_with(SpinMutex::default).take(threads).collect();
        Self { choice: Choice::default(), platform, laps }
    }

    /// Each phase's ticks per worker since the last call.
    pub(super) fn take(&self) -> Vec<(String, u64)> {
        let mut totals = Vec::new();
        for laps in &self.laps {
            laps.lock().totals.drain(..).for_each(|(phase, ticks)| add(&mut totals, phase, ticks));
        }
        let workers = self.laps.len() as u64;
        totals.into_iter().map(|(phase, ticks)| (phase.into(), ticks / workers)).collect()
    }
}

impl Observer for Stopwatch<'_> {
    fn chose(&self, plan: fmt::Arguments<'_>) {
        self.choice.chose(plan);
    }

    fn begin(&self, worker: usize) {
        self.laps[worker].lock().began = self.platform.ticks();
    }

    fn end(&self, worker: usize, phase: &'static str) {
        let mut laps = self.laps[worker].lock();
        let ticks = self.platform.ticks().wrapping_sub(laps.began);
        add(&mut laps.totals, phase, ticks);
    }
}
