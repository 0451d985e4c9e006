//! Opens a file, decompresses it, and tells from its first bytes what it holds.

use std::io::{self, Cursor, Read};
use std::mem;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;
use sealstone_runtime::default_memory_bytes;
use sealstone_terminal::Progress;

use super::encoding::{Transcoder, Unlabelled};
use super::options::Given;
use super::parquet::Storage;
use super::watched::{Changed, Stamp, WatchedFile};
use crate::spill::{BufferWriter, Spill};

const HEAD_BYTES: u64 = 512;

/// What is recognised only so that it can be named.
const FOREIGN: [(&[u8], &str); 12] = [
    (b"PK\x03\x04", "a workbook or a zip archive; save the sheet as CSV, or unpack the archive"),
    (b"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook; save the sheet as CSV"),
    (b"<?xml", "XML, perhaps a workbook; save the sheet as CSV"),
    (b"<html", "a web page; save the table as CSV"),
    (b"<!doctype html", "a web page; save the table as CSV"),
    (b"age-encryption.org/", "encrypted with age; decrypt it first"),
    (b"-----BEGIN PGP MESSAGE", "encrypted with PGP; decrypt it first"),
    (b"Salted__", "encrypted with OpenSSL; decrypt it first"),
    (b"\xfd7zXZ", "compressed with xz, but only gzip and Zstd are read"),
    (b"SQLite format 3\0", "a SQLite database; export the table as CSV"),
    (b"\xff\xfe\0\0", "UTF-32; save it as UTF-8"),
    (b"ARROW1\0", "an Arrow file; write it as Parquet"),
];

pub(super) type Stream = Box<dyn Read + Send + Sync>;

pub(super) enum Contents {
    Parquet(Storage),
    /// UTF-8, which is yet to be checked.
    Text(Stream),
}

/// `-` is standard input. What can be opened again comes with its stamp.
pub(super) fn open(path: &Path, given: &Given) -> Result<(Contents, Option<Stamp>)> {
    static IS_STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    let is_stdin = path == Path::new("-");
    ensure!(
        !is_stdin || !IS_STDIN_TAKEN.swap(true, Relaxed),
        "standard input can be read only once"
    );
    let file = if is_stdin { WatchedFile::stdin() } else { WatchedFile::open(path) }?;
    let stamp = file.stamp.filter(|_| !is_stdin);
    Ok((recognise(file, path, stamp, given)?, stamp))
}

/// A file that has a `stamp` can be read at any place.
pub(super) fn recognise(
    file: WatchedFile,
    path: &Path,
    stamp: Option<Stamp>,
    given: &Given,
) -> Result<Contents> {
    let len = stamp.map(|stamp| stamp.bytes);
    let progress = Progress::of_bytes(format_args!("reading {}", path.display()), len);
    let (head, raw) = peek(Box::new(progress.reader(file.clone())))?;
    let is_zstd =
        matches!(head[..], [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..0x60, 0x2a, 0x4d, 0x18, ..]);
    let (head, stream) = if head.starts_with(b"\x1f\x8b") {
        peek(Box::new(Decompressed("gzip", MultiGzDecoder::new(raw))))?
    } else if is_zstd {
        peek(Box::new(Decompressed("Zstd", zstd::Decoder::new(raw)?)))?
    } else if is_parquet(&head, b"PAR1") && len.is_some() {
        return Ok(Contents::Parquet(Storage::File(file)));
    } else {
        (head, raw)
    };

    if is_parquet(&head, b"PAR1") {
        return Ok(Contents::Parquet(Storage::Memory(read_whole(stream, &given.spill)?)));
    }
    refuse_foreign(&head)?;
    let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
    Ok(Contents::Text(match given.encoding.or(marked) {
        Some(encoding) => Box::new(Transcoder::new(encoding, stream)),
        None if is_binary(&head) => bail!(
            "it is neither text nor Parquet, and may be encrypted; \
             if it is text, name its --encoding, such as utf-16le"
        ),
        None => Box::new(Unlabelled::new(stream, path.into(), given.notices.clone())),
    }))
}

/// All of `stream`, in a file unless `spill` has room for it.
fn read_whole(mut stream: Stream, spill: &Spill) -> Result<Bytes> {
    const STEP_BYTES: usize = 1 << 20;
    let mut read_step = |to: &mut Vec<u8>| stream.by_ref().take(STEP_BYTES as u64).read_to_end(to);
    let (mut bytes, limit) = (Vec::new(), default_memory_bytes());
    while spill.reserve(STEP_BYTES) {
        if read_step(&mut bytes)? < STEP_BYTES {
            return Ok(bytes.into());
        }
        ensure!(bytes.len() < limit, "it does not fit in this machine's memory");
    }
    let mut file = BufferWriter::new(spill);
    while !bytes.is_empty() || read_step(&mut bytes)? > 0 {
        file.push(&mem::take(&mut bytes))?;
    }
    Ok(file.finish()?.into())
}

/// The first bytes, and the stream with them still in it.
fn peek(mut stream: Stream) -> Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

fn is_control(byte: &u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace()
}

/// A header such as `PARENT_ID` also starts with one of Parquet's marks.
fn is_parquet(head: &[u8], mark: &[u8]) -> bool {
    head.starts_with(mark) && head.iter().take(12).any(is_control)
}

fn refuse_foreign(head: &[u8]) -> Result<()> {
    ensure!(
        !is_parquet(head, b"PARE"),
        "it is an encrypted Parquet file; query, decrypt and describe read one with --key, \
         or with --kms-command if a KMS has wrapped its keys"
    );
    let is_bzip2 = head.starts_with(b"BZh") && head.get(4..10) == Some(b"1AY&SY");
    ensure!(!is_bzip2, "it is compressed with bzip2, but only gzip and Zstd are read");
    let is_tar = head.get(257..262) == Some(b"ustar") && head.contains(&0);
    ensure!(!is_tar, "it is a tar archive; unpack it first");
    let head = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head);
    let starts =
        |mark: &[u8]| head.get(..mark.len()).is_some_and(|at| at.eq_ignore_ascii_case(mark));
    FOREIGN.iter().find(|(mark, _)| starts(mark)).map_or(Ok(()), |(_, what)| bail!("it is {what}"))
}

fn is_binary(head: &[u8]) -> bool {
    let first_line = head.iter().take_while(|byte| !b"\r\n".contains(byte)).count();
    let is_noise = head.iter().filter(|byte| is_control(byte)).count() > head.len() / 16
        && str::from_utf8(head).is_err();
    // In UTF-16, a zero stands beside the end of a line.
    is_noise || head.iter().take(first_line + 2).any(|&byte| byte == 0)
}

/// Names the format in a decompressor's errors.
struct Decompressed<R>(&'static str, R);

impl<R: Read> Read for Decompressed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None if error.get_ref().is_some_and(|cause| cause.is::<Changed>()) => error,
            None => {
                io::Error::other(format!("its {} data is damaged or cut short ({error})", self.0))
            }
        })
    }
}
