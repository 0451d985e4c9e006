//! The host's disk, to which a job spills.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use sealstone_engine::Disk;
use sealstone_operators::{Error, Result, Source};
use sealstone_protocol::Span;
use sealstone_protocol::disk::{self, SLOT_BYTES, SLOTS};

use crate::mailbox::Mailbox;
use crate::untrusted::{SharedWords, UntrustedSlice};

/// A file on the host, which all workers can use at once and which is gone when the job ends.
///
/// The host sees what is written, and may give back anything, so the caller must seal it. If the
/// disk fails, the host cancels the job and gives the reason itself; here that is [`Error::Stopped`].
pub(crate) struct HostDisk<'a> {
    mailbox: &'a Mailbox<'a>,
    /// Absent if the host has given none, or one that is not in its own memory.
    queue: Option<SharedWords>,
    /// The part of the file that each slot of the queue was last filled for.
    extents: [Extent; SLOTS],
}

#[derive(Default)]
struct Extent {
    start: AtomicU64,
    end: AtomicU64,
}

impl<'a> HostDisk<'a> {
    /// The host makes no file before the first write.
    pub(crate) fn new(mailbox: &'a Mailbox<'a>) -> Self {
        let extents = core::array::from_fn(|_| Extent::default());
        Self { mailbox, queue: mailbox.write_queue(), extents }
    }

    /// How many writes must have reached the file before `start..end` is read. Waiting for all
    /// would stall a worker that reads one partition whenever another is being written.
    ///
    /// An extent that changes meanwhile belongs to a write that has not returned, in a slot whose
    /// earlier write is in the file. Either answer is right for those.
    fn writes_needed(&self, queue: SharedWords, start: u64, end: u64) -> u64 {
        let written = queue.load(disk::WRITTEN);
        let queued =
            written..self.mailbox.claimed_writes().min(written.saturating_add(SLOTS as u64));
        let overlaps = |&number: &u64| {
            let extent = &self.extents[disk::slot(number)];
            extent.start.load(Acquire) < end && start < extent.end.load(Acquire)
        };
        queued.rev().find(overlaps).map_or(0, |number| number + 1)
    }

    fn wait_until_written(&self, queue: SharedWords, writes: u64) -> Result<()> {
        while !self.mailbox.is_cancelled() {
            if queue.load(disk::WRITTEN) >= writes {
                return Ok(());
            }
            self.mailbox.platform().relax();
        }
        Err(Error::Stopped)
    }
}

impl Disk for HostDisk<'_> {
    /// Queues `bytes` for the file at `offset`. It waits only while the queue is full.
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let queue = self.queue.ok_or(Error::Stopped)?;
        for (part, start) in bytes.chunks(SLOT_BYTES).zip((offset..).step_by(SLOT_BYTES)) {
            let number = self.mailbox.claim_write();
            self.wait_until_written(queue, (number + 1).saturating_sub(SLOTS as u64))?;

            let extent = &self.extents[disk::slot(number)];
            extent.start.store(start, Release);
            extent.end.store(start + part.len() as u64, Release);

            let header = disk::header(number);
            queue.write(disk::data(number), part);
            queue.store(header + disk::OFFSET, start);
            queue.store(header + disk::LENGTH, part.len() as u64);
            queue.store(header + disk::SEQUENCE, number + 1);
        }
        Ok(())
    }

    /// Copies in the bytes at `offset`, which writes that have returned must cover.
    fn read(&self, offset: u64, to: &mut [u8]) -> Result<()> {
        if to.is_empty() {
            return Ok(());
        }
        let queue = self.queue.ok_or(Error::Stopped)?;
        let bytes = to.len() as u64;
        self.wait_until_written(queue, self.writes_needed(queue, offset, offset + bytes))?;

        let address = queue.load(disk::MAPPING).checked_add(offset).ok_or(Error::Stopped)?;
        let stored = UntrustedSlice::new(Span { address, bytes }, self.mailbox.platform());
        stored.ok_or(Error::Stopped)?.read(0, to);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::Ordering::SeqCst;
    use std::vec::Vec;
    use std::{thread, vec};

    use sealstone_operators::{InstructionSet, Isa};
    use sealstone_protocol::mailbox;

    use super::*;
    use crate::Platform;

    const FILE_BYTES: usize = 4 << 20;

    /// A host whose file is memory. It carries out one write whenever a worker waits for it.
    struct LazyHost {
        mailbox: Vec<AtomicU64>,
        queue: Vec<AtomicU64>,
        file: Vec<AtomicU64>,
        writing: spin::mutex::SpinMutex<()>,
    }

    impl LazyHost {
        fn new() -> Self {
            let words = |len| Vec::from_iter((0..len).map(|_| AtomicU64::new(0)));
            let [mailbox, queue, file] = [mailbox::WORDS, disk::WORDS, FILE_BYTES / 8].map(words);
            mailbox[mailbox::WRITE_QUEUE].store(Span::of(&queue).address, SeqCst);
            queue[disk::MAPPING].store(Span::of(&file).address, SeqCst);
            Self { mailbox, queue, file, writing: Default::default() }
        }

        fn mailbox(&self) -> Mailbox<'_> {
            Mailbox::new(SharedWords::new(Span::of(&self.mailbox), self).unwrap(), self)
        }

        fn written(&self) -> u64 {
            self.queue[disk::WRITTEN].load(SeqCst)
        }
    }

    // SAFETY: only the test's own vectors are accepted.
    unsafe impl Platform for LazyHost {
        fn is_host_memory(&self, address: usize, bytes: usize) -> bool {
            [&self.mailbox, &self.queue, &self.file].iter().any(|words| {
                let range = words.as_ptr_range();
                range.start.addr() <= address && address + bytes <= range.end.addr()
            })
        }

        fn isa(&self, set: InstructionSet) -> Option<Isa> {
            Isa::new(set)
        }

        fn ticks(&self) -> u64 {
            0
        }

        fn relax(&self) {
            let Some(_turn) = self.writing.try_lock() else { return thread::yield_now() };
            let number = self.written();
            let header = |word: usize| self.queue[disk::header(number) + word].load(SeqCst);
            if header(disk::SEQUENCE) != number + 1 {
                return thread::yield_now();
            }
            let data =
                &self.queue[disk::data(number)..][..header(disk::LENGTH).div_ceil(8) as usize];
            for (to, from) in self.file[header(disk::OFFSET) as usize / 8..].iter().zip(data) {
                to.store(from.load(SeqCst), SeqCst);
            }
            self.queue[disk::WRITTEN].store(number + 1, SeqCst);
        }
    }

    #[test]
    fn each_worker_reads_what_it_last_wrote() {
        let host = LazyHost::new();
        let mailbox = host.mailbox();
        let disk = HostDisk::new(&mailbox);
        let lengths = [0, 1, 4099, SLOT_BYTES, SLOT_BYTES + 1, 3 * SLOT_BYTES - 5];
        let work = |worker: usize| {
            let offset = (worker * FILE_BYTES / 4) as u64;
            for (round, &len) in lengths.iter().cycle().take(60).enumerate() {
                let chunk = Vec::from_iter((0..len).map(|at| (at / 7 + round + worker) as u8));
                disk.write(offset, &vec![0xff; len]).unwrap();
                disk.write(offset, &chunk).unwrap();
                let mut read = vec![0; len];
                disk.read(offset, &mut read).unwrap();
                assert!(read == chunk, "round {round}");
            }
        };
        thread::scope(|scope| (0..4).for_each(|worker| _ = scope.spawn(move || work(worker))));
    }

    #[test]
    fn a_write_waits_only_for_a_slot_and_a_read_only_for_its_own_bytes() {
        let host = LazyHost::new();
        let mailbox = host.mailbox();
        let disk = HostDisk::new(&mailbox);
        (0..SLOTS as u64 + 2).for_each(|number| disk.write(8 * number, &[7; 8]).unwrap());
        assert_eq!(host.written(), 2);
        for (offset, written) in [(8, 2), (32, 5)] {
            let mut read = [0; 8];
            disk.read(offset, &mut read).unwrap();
            assert_eq!((read, host.written()), ([7; 8], written));
        }
    }

    #[test]
    fn a_cancelled_job_and_addresses_outside_the_host_stop_it() {
        let host = LazyHost::new();
        let mailbox = host.mailbox();
        let disk = HostDisk::new(&mailbox);
        for address in [0, 0x1000, u64::MAX - 7] {
            host.queue[disk::MAPPING].store(address, SeqCst);
            assert_eq!(disk.read(8, &mut [0; 8]), Err(Error::Stopped));
            host.mailbox[mailbox::WRITE_QUEUE].store(address, SeqCst);
            assert_eq!(HostDisk::new(&mailbox).write(0, &[0; 8]), Err(Error::Stopped));
        }
        host.mailbox[mailbox::CANCELLED].store(1, SeqCst);
        assert_eq!(disk.write(0, &[0; 8]), Err(Error::Stopped));
    }
}
