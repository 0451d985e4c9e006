//! The host's side of the write queue: the file to which a job spills.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use anyhow::{Context, Result};
use memmap2::{MmapOptions, MmapRaw};
use sealstone_protocol::disk::{self, SLOT_BYTES};

use crate::suspension::Suspension;

/// The file is sparse, so this much costs only addresses.
const FIRST_MAPPING_BYTES: u64 = 64 << 20;

/// Takes the writes of one job.
pub(super) struct Disk<'a> {
    queue: &'a [AtomicU64],
    folder: PathBuf,
    suspension: &'a Suspension,
    written: u64,
    /// The length that the file may reach.
    limit_bytes: u64,
    /// It has no name, so it goes when it is closed, however the process ends.
    file: Option<File>,
    /// Each is at least twice the one before, which a worker may still be reading.
    mappings: Vec<MmapRaw>,
}

impl<'a> Disk<'a> {
    pub(super) fn new(queue: &'a [AtomicU64], folder: PathBuf, suspension: &'a Suspension) -> Self {
        Self {
            queue,
            folder,
            suspension,
            written: 0,
            limit_bytes: u64::MAX,
            file: None,
            mappings: Vec::new(),
        }
    }

    /// Carries out the next write, and returns whether there was one.
    pub(super) fn write_next(&mut self) -> Result<bool> {
        let header = &self.queue[disk::header(self.written)..];
        if header[disk::SEQUENCE].load(Acquire) != self.written + 1 {
            return Ok(false);
        }
        let offset = header[disk::OFFSET].load(Relaxed);
        let len = (header[disk::LENGTH].load(Relaxed) as usize).min(SLOT_BYTES);
        let data = &self.queue[disk::data(self.written)..][..SLOT_BYTES / 8];
        // SAFETY: the bytes are within `data`, which the enclave leaves alone until `WRITTEN` rises.
        let bytes = unsafe { slice::from_raw_parts(data.as_ptr().cast(), len) };
        // If the disk is slow, or spinning workers have taken this thread's core, they had better sleep.
        self.suspension.while_slow(|| self.write(offset, bytes)).with_context(|| {
            format!(
                "cannot spill to a temporary file in {}; set TMPDIR to a folder with room, or \
                 give a higher --memory",
                self.folder.display()
            )
        })?;
        self.written += 1;
        self.queue[disk::WRITTEN].store(self.written, Release);
        Ok(true)
    }

    /// Not through the mapping, where a full disk would be a SIGBUS and not an error.
    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = none.insert(tempfile::tempfile_in(&self.folder)?);
                // A runaway statement leaves other programs some room.
                #[cfg(target_os = "linux")]
                {
                    self.limit_bytes = free_bytes(file)? / 10 * 9;
                }
                file
            }
        };
        let end = offset.saturating_add(bytes.len() as u64);
        if end > self.limit_bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.mappings.last().is_none_or(|mapping| (mapping.len() as u64) < end) {
            let len = end.max(FIRST_MAPPING_BYTES).checked_next_power_of_two();
            file.set_len(len.ok_or(io::ErrorKind::FileTooLarge)?)?;
            let mapping = MmapOptions::new().map_raw_read_only(&*file)?;
            self.queue[disk::MAPPING].store(mapping.as_ptr().expose_provenance() as u64, Release);
            self.mappings.push(mapping);
        }
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }
}

/// The room on the disk that has `file`.
#[cfg(target_os = "linux")]
fn free_bytes(file: &File) -> io::Result<u64> {
    use std::mem::MaybeUninit;
    use std::os::fd::AsRawFd;

    let mut disk = MaybeUninit::uninit();
    // SAFETY: the descriptor is open, and `disk` has room for the answer.
    if unsafe { libc::fstatvfs(file.as_raw_fd(), disk.as_mut_ptr()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has filled it in.
    let disk = unsafe { disk.assume_init() };
    // One that has no size, such as a ramfs, says 0.
    Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

#[cfg(test)]
mod tests {
    use std::{fs, ptr};

    use super::*;

    fn new_queue() -> Vec<AtomicU64> {
        (0..disk::WORDS).map(|_| AtomicU64::new(0)).collect()
    }

    fn post(queue: &[AtomicU64], number: u64, offset: u64, word: u64) {
        let header = &queue[disk::header(number)..];
        queue[disk::data(number)].store(word, Relaxed);
        header[disk::OFFSET].store(offset, Relaxed);
        header[disk::LENGTH].store(8, Relaxed);
        header[disk::SEQUENCE].store(number + 1, Release);
    }

    #[test]
    fn writes_are_taken_in_order_and_seen_through_every_mapping() {
        let (queue, folder) = (new_queue(), tempfile::tempdir().unwrap());
        let suspension = Suspension::default();
        let mut disk = Disk::new(&queue, folder.path().into(), &suspension);
        post(&queue, 1, 16, 2);
        assert!(!disk.write_next().unwrap() && disk.file.is_none());
        post(&queue, 0, 16, 1);
        assert!(disk.write_next().unwrap() && disk.write_next().unwrap());
        let first = queue[disk::MAPPING].load(Acquire);

        post(&queue, 2, FIRST_MAPPING_BYTES, 3);
        assert!(disk.write_next().unwrap() && !disk.write_next().unwrap());
        let second = queue[disk::MAPPING].load(Acquire);
        // SAFETY: these words of the file are written, and `disk` keeps its mappings.
        let read = |address| unsafe { *ptr::with_exposed_provenance::<u64>(address as usize) };
        assert_eq!([first + 16, second + 16, second + FIRST_MAPPING_BYTES].map(read), [2, 2, 3]);
        assert_eq!(queue[disk::WRITTEN].load(Acquire), 3);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn the_last_tenth_of_the_disk_is_left_free() {
        let (queue, folder) = (new_queue(), tempfile::tempdir().unwrap());
        let free = free_bytes(&tempfile::tempfile_in(&folder).unwrap()).unwrap();
        post(&queue, 0, free / 100 * 99, 1);
        let error = Disk::new(&queue, folder.path().into(), &Suspension::default()).write_next();
        let cause = error.unwrap_err().downcast::<io::Error>().unwrap();
        assert_eq!(cause.kind(), io::ErrorKind::StorageFull);
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_named() {
        let (queue, folder) = (new_queue(), tempfile::tempdir().unwrap());
        post(&queue, 0, 0, 1);
        let missing = folder.path().join("missing");
        let error = Disk::new(&queue, missing, &Suspension::default()).write_next().unwrap_err();
        assert!(error.to_string().contains("missing; set TMPDIR"), "{error}");
        assert_eq!(queue[disk::WRITTEN].load(Acquire), 0);
    }
}
