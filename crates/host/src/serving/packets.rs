//! The packets of a cluster, outside any enclave.
//!
//! A scheduler carries them in *blocks*, which are whole [frames](super::frames). A client passes those
//! on as they are and in any order, and the server sorts them for its enclave.

use std::io::{BufWriter, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use sealstone_protocol::cluster::Label;
use sealstone_protocol::{Size, Span};

use super::frames;
use super::listener::Limits;

/// The frame that follows the last packet.
pub(super) const END: &[u8] = &[];
/// No packet is shorter, so each frame counts as at least this long.
const MIN_PACKET_BYTES: usize = 1 << 10;

/// Adds `packet` to a `block`.
pub(crate) fn append(block: &mut Vec<u8>, packet: &[u8]) -> Result<()> {
    Ok(frames::write(block, packet)?)
}

pub(super) fn is_block(mut bytes: &[u8]) -> bool {
    while let Some((&len, rest)) = bytes.split_first_chunk()
        && let len @ 1.. = u16::from_be_bytes(len)
        && let Some(rest) = rest.get(len.into()..)
    {
        bytes = rest;
    }
    bytes.is_empty()
}

/// What a client has sent, in a file that has no name.
#[derive(Default)]
pub(super) struct Packets {
    _mapping: Option<Mmap>,
    /// Where each is in that, in the order of their labels.
    pub(super) spans: Vec<Span>,
}

impl Packets {
    pub(super) fn receive(stream: &TcpStream, limits: &Limits) -> Result<Self> {
        const CANNOT_KEEP: &str = "cannot keep the packets of a task";
        let mut file = BufWriter::new(tempfile::tempfile().context(CANNOT_KEEP)?);
        let (mut index, mut end, mut counted_bytes) = (Vec::new(), 0, 0);
        loop {
            let packet = frames::read(stream, limits.idle).context("no packet has come")?;
            if packet == END {
                break;
            }
            counted_bytes += packet.len().max(MIN_PACKET_BYTES);
            ensure!(
                counted_bytes <= limits.result_bytes,
                "the input of a task is longer than the limit of {}",
                Size(limits.result_bytes)
            );
            index.push((Label::of(&packet), end..end + packet.len()));
            end += packet.len();
            file.write_all(&packet).context(CANNOT_KEEP)?;
        }
        if index.is_empty() {
            return Ok(Self::default());
        }
        file.flush().context(CANNOT_KEEP)?;
        // SAFETY: the file has no name, so nothing else changes it.
        let mapping = unsafe { Mmap::map(file.get_ref()) }.context(CANNOT_KEEP)?;
        index.sort_by_key(|&(label, _)| label);
        let spans = index.into_iter().map(|(_, bytes)| Span::of(&mapping[bytes])).collect();
        Ok(Self { _mapping: Some(mapping), spans })
    }
}
