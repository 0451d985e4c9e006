//! Loads an `emulated` image, which imports nothing and so needs only to be mapped and relocated.
//!
//! `dlopen` takes only a whole file. To copy the embedded image into one was most of the time of a
//! short command, so its code is mapped from where it lies in the program's own file.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use anyhow::{Context, Result, ensure};
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use memmap2::{MmapMut, MmapRaw};
use object::elf::{PF_W, PF_X, PT_LOAD, ProgramHeader64, R_X86_64_RELATIVE};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol};

const PAGE_BYTES: usize = 4096;

/// Where the bytes of an image lie on disk.
pub(super) struct Origin {
    pub(super) file: File,
    pub(super) offset: u64,
}

impl Origin {
    /// That of `image`, which is part of this program or of a library that it has loaded.
    pub(super) fn of_embedded(image: &'static [u8]) -> Option<Self> {
        let address = image.as_ptr().addr() as u64;
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let maps = fs::read_to_string("/proc/self/maps").ok()?;
        let origin = maps.lines().find_map(|line| {
            let mut fields = line.splitn(6, ' ');
            let (start, end) = fields.next()?.split_once('-')?;
            let range = hex(start)?..hex(end)?;
            range.contains(&address).then_some(())?;
            let offset = hex(fields.nth(1)?)? + (address - range.start);
            Some(Self { file: File::open(fields.nth(2)?.trim_start()).ok()?, offset })
        })?;
        // The path may name another file by now. The first page has the image's build id.
        let mut first_page = [0; PAGE_BYTES];
        origin.file.read_exact_at(&mut first_page, origin.offset).ok()?;
        image.starts_with(&first_page).then_some(origin)
    }
}

/// An image in memory, with data of its own.
pub(super) struct Mapped(MmapRaw);

impl Mapped {
    /// Maps what is never written from `origin`. Where that fails, as in a folder that forbids
    /// execution, it is copied like the rest. Also returns the addresses of `exports`.
    pub(super) fn load<const N: usize>(
        image: &[u8],
        origin: Option<&Origin>,
        exports: [&str; N],
    ) -> Result<(Self, [*const c_void; N])> {
        let elf = ElfFile64::<LE>::parse(image)?;
        let segments = elf.elf_program_headers().iter().filter(|one| one.p_type(LE) == PT_LOAD);
        let bytes = segments.clone().map(|segment| pages(segment).end).max();
        let mapped = Self(MmapMut::map_anon(bytes.context("it has no segments")?)?.into());

        let mut writable = 0..0;
        for segment in segments {
            let flags = segment.p_flags(LE);
            let protection = if flags.contains(PF_W) {
                writable = pages(segment);
                PROT_READ | PROT_WRITE
            } else if flags.contains(PF_X) {
                PROT_READ | PROT_EXEC
            } else {
                PROT_READ
            };
            let data = segment.data(LE, image).ok().context("it is cut short")?;
            let origin = origin.filter(|_| !flags.contains(PF_W));
            if origin.is_none_or(|origin| mapped.share(segment, origin, protection).is_err()) {
                mapped.copy(segment, data, protection)?;
            }
        }
        mapped.relocate(&elf, writable)?;

        let mut addresses = [ptr::null(); N];
        for (address, name) in addresses.iter_mut().zip(exports) {
            let symbol = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(name));
            let symbol = symbol.with_context(|| format!("it has no {name}"))?;
            *address = mapped.at(symbol.address() as usize);
        }
        Ok((mapped, addresses))
    }

    fn share(&self, segment: &Segment, origin: &Origin, protection: c_int) -> io::Result<()> {
        let lead = segment.p_vaddr(LE) % PAGE_BYTES as u64;
        let offset = (origin.offset + segment.p_offset(LE)).wrapping_sub(lead);
        self.replace(pages(segment), protection, Some((&origin.file, offset)))
    }

    fn copy(&self, segment: &Segment, data: &[u8], protection: c_int) -> Result<()> {
        ensure!(data.len() as u64 <= segment.p_memsz(LE), "a segment is longer than its place");
        let pages = pages(segment);
        self.replace(pages.clone(), PROT_READ | PROT_WRITE, None)?;
        // SAFETY: the data fits in the segment's pages, which are ours and now writable.
        let status = unsafe {
            let start = self.at(segment.p_vaddr(LE) as usize);
            start.copy_from_nonoverlapping(data.as_ptr().cast(), data.len());
            libc::mprotect(self.at(pages.start), pages.len(), protection)
        };
        ensure!(status == 0, io::Error::last_os_error());
        Ok(())
    }

    /// Puts part of a file, or zeros, in the place of `pages`.
    fn replace(
        &self,
        pages: Range<usize>,
        protection: c_int,
        source: Option<(&File, u64)>,
    ) -> io::Result<()> {
        assert!(pages.end <= self.0.len());
        let (flags, descriptor, offset) = match source {
            Some((file, offset)) => (0, file.as_raw_fd(), offset as i64),
            None => (MAP_ANONYMOUS | libc::MAP_POPULATE, -1, 0),
        };
        let flags = flags | MAP_PRIVATE | MAP_FIXED;
        // SAFETY: the pages are within our own mapping, to which no reference exists.
        let start = unsafe {
            libc::mmap(self.at(pages.start), pages.len(), protection, flags, descriptor, offset)
        };
        if start == MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    fn relocate(&self, elf: &ElfFile64<'_, LE>, writable: Range<usize>) -> Result<()> {
        for section in elf.elf_section_table().iter() {
            let Some((relocations, _)) = section.rela(LE, elf.data())? else { continue };
            for relocation in relocations {
                let place = relocation.r_offset.get(LE) as usize;
                ensure!(
                    relocation.r_type(LE, false) == R_X86_64_RELATIVE
                        && writable.contains(&place)
                        && writable.end - place >= size_of::<usize>(),
                    "it needs a dynamic linker"
                );
                let target = self.at(relocation.r_addend.get(LE) as usize);
                // SAFETY: the place is within the writable segment, and nothing runs there yet.
                unsafe { self.at(place).cast::<*mut c_void>().write_unaligned(target) };
            }
        }
        Ok(())
    }

    fn at(&self, address: usize) -> *mut c_void {
        self.0.as_mut_ptr().wrapping_add(address).cast()
    }
}

type Segment = ProgramHeader64<LE>;

fn pages(segment: &Segment) -> Range<usize> {
    let start = segment.p_vaddr(LE) as usize;
    let end = start.saturating_add(segment.p_memsz(LE) as usize).min(isize::MAX as usize);
    start - start % PAGE_BYTES..end.next_multiple_of(PAGE_BYTES)
}
