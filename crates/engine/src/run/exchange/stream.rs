//! The bytes that one attempt of a task sends to one reader, in sealed packets.
//!
//! A packet is its [`Label`], the attempt's id, a [`Header`] and its bytes. The key of a stream follows
//! from the run's, from who sends it to whom, and from that id, and a packet's position is its nonce. A
//! reader works all of that out for itself, but for the id. So the only packets that open are those of one
//! attempt of the right task, whole and in order.

use bytemuck::{Pod, Zeroable};
use sealstone_crypto::Key;
use sealstone_crypto::sealed::{Header, Stream, StreamId};
use sealstone_operators::{Buffer, Memory};
use sealstone_protocol::cluster::{Label, MAX_PACKET_BYTES};

use crate::{Error, Result};

/// The length of a stream shows only to within this.
const PADDED_BYTES: usize = 1 << 10;
const BODY_BYTES: usize = MAX_PACKET_BYTES - PADDED_BYTES;
const HEAD_BYTES: usize = size_of::<Head>();
const _: () = assert!(HEAD_BYTES <= PADDED_BYTES && BODY_BYTES.is_multiple_of(PADDED_BYTES));

/// What a scheduler has brought for a task, sorted by label. None of it is trusted.
pub trait Packets: Sync {
    /// Their number.
    fn count(&self) -> usize;

    /// Copies one to the start of `to`, and returns its length, unless there is none or it is too long.
    fn read(&self, index: usize, to: &mut [u8]) -> Option<usize>;
}

/// Takes a sealed packet.
pub type SendPacket<'a> = &'a mut dyn FnMut(&[u8]) -> sealstone_operators::Result<()>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    label: Label,
    attempt: StreamId,
    header: Header,
}

pub(super) fn tampered() -> Error {
    Error::File(
        "rows between the workers have been dropped, repeated, altered or misrouted, or are of \
         another run"
            .into(),
    )
}

fn stream_of(key: &Key, label: Label, attempt: &StreamId) -> Stream {
    let ends = Label { position: 0, ..label };
    Stream::new(&key.derive("sealstone exchange", bytemuck::bytes_of(&ends)), attempt)
}

pub(super) struct Sender<'s, 'p> {
    stream: Stream,
    /// That of the packet which is being filled.
    label: Label,
    attempt: StreamId,
    packet: Buffer<u8>,
    len: usize,
    send: &'s mut SendPacket<'p>,
}

impl<'s, 'p> Sender<'s, 'p> {
    /// `label` is that of the first packet.
    pub(super) fn new(
        key: &Key,
        label: Label,
        attempt: StreamId,
        memory: &Memory,
        send: &'s mut SendPacket<'p>,
    ) -> Result<Self> {
        let (stream, packet) = (stream_of(key, label, &attempt), memory.buffer(MAX_PACKET_BYTES)?);
        Ok(Self { stream, label, attempt, packet, len: 0, send })
    }

    pub(super) fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.len == BODY_BYTES {
                self.flush(false)?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(BODY_BYTES - self.len));
            self.packet[HEAD_BYTES + self.len..][..now.len()].copy_from_slice(now);
            self.len += now.len();
            bytes = later;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let padded = self.len.next_multiple_of(PADDED_BYTES);
        self.packet[HEAD_BYTES..][self.len..padded].fill(0);
        self.len = padded;
        self.flush(true)
    }

    fn flush(&mut self, is_last: bool) -> Result<()> {
        let packet = &mut self.packet[..HEAD_BYTES + core::mem::take(&mut self.len)];
        let (head, body) = packet.split_at_mut(HEAD_BYTES);
        let header = self.stream.seal(self.label.position.into(), is_last, body);
        let own = Head { label: self.label, attempt: self.attempt, header };
        head.copy_from_slice(bytemuck::bytes_of(&own));
        let next = self.label.position.checked_add(1);
        self.label.position = next.ok_or(Error::Invalid("a task has sent too many packets"))?;
        Ok((self.send)(packet)?)
    }
}

/// Reads one stream after another from the packets of a task.
pub(super) struct Receiver<'a> {
    key: &'a Key,
    packets: &'a dyn Packets,
    taken: usize,
    packet: Buffer<u8>,
    /// The part of it that is still to be read.
    unread: core::ops::Range<usize>,
    /// That which the next packet must have.
    label: Label,
    /// Present from a stream's first packet.
    attempt: Option<(StreamId, Stream)>,
    has_ended: bool,
}

impl<'a> Receiver<'a> {
    pub(super) fn new(key: &'a Key, packets: &'a dyn Packets, memory: &Memory) -> Result<Self> {
        Ok(Self {
            key,
            packets,
            taken: 0,
            packet: memory.buffer(MAX_PACKET_BYTES)?,
            unread: 0..0,
            label: Label::zeroed(),
            attempt: None,
            has_ended: true,
        })
    }

    /// Skips the padding of the last stream, and begins the one whose first packet has `label`.
    pub(super) fn begin(&mut self, label: Label) -> Result<()> {
        if !self.has_ended {
            return Err(tampered());
        }
        (self.label, self.attempt, self.unread, self.has_ended) = (label, None, 0..0, false);
        Ok(())
    }

    pub(super) fn read(&mut self, mut to: &mut [u8]) -> Result<()> {
        while !to.is_empty() {
            if self.unread.is_empty() {
                self.open_next().ok_or_else(tampered)?;
            }
            let (now, later) = to.split_at_mut(to.len().min(self.unread.len()));
            now.copy_from_slice(&self.packet[self.unread.start..][..now.len()]);
            self.unread.start += now.len();
            to = later;
        }
        Ok(())
    }

    /// Fails if any packet is left.
    pub(super) fn finish(self) -> Result<()> {
        if self.has_ended && self.taken == self.packets.count() { Ok(()) } else { Err(tampered()) }
    }

    fn open_next(&mut self) -> Option<()> {
        let len = self.packets.read(self.taken, &mut self.packet).filter(|_| !self.has_ended)?;
        let (head, body) = self.packet[..len].split_at_mut_checked(HEAD_BYTES)?;
        let Head { label, attempt, header } = bytemuck::pod_read_unaligned(head);
        let (first, stream) = self
            .attempt
            .get_or_insert_with(|| (attempt, stream_of(self.key, self.label, &attempt)));
        (label == self.label && attempt == *first).then_some(())?;
        stream.open(self.label.position.into(), &header, body).ok()?;
        self.label.position = self.label.position.checked_add(1)?;
        (self.taken, self.unread, self.has_ended) =
            (self.taken + 1, HEAD_BYTES..len, header.is_last());
        Some(())
    }
}
