//! One connection through libfabric, whose inline functions `fabric.c` makes callable.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpStream};
use std::ptr::NonNull;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{slice, thread};

use anyhow::{Context, Result, bail, ensure};
use memmap2::{MmapMut, MmapRaw};
use sealstone_protocol::Span;
use sealstone_protocol::store::switchless::REPLY_BYTES;

use super::super::frames;

/// A link that has been quiet for longer sleeps between its looks.
const EAGER: Duration = Duration::from_millis(20);

// A negative result is an error of libfabric's.
unsafe extern "C" {
    fn sealstone_link_new(buffer: *mut u8, half_bytes: usize) -> Option<NonNull<c_void>>;
    fn sealstone_link_listen(link: NonNull<c_void>, node: *const c_char) -> c_int;
    fn sealstone_link_accept(link: NonNull<c_void>, timeout_ms: c_int) -> c_int;
    fn sealstone_link_connect(
        link: NonNull<c_void>,
        node: *const c_char,
        port: *const c_char,
        timeout_ms: c_int,
    ) -> c_int;
    fn sealstone_link_target(link: NonNull<c_void>, target: &mut [u64; 2]);
    fn sealstone_link_write(link: NonNull<c_void>, bytes: usize, target: &[u64; 2]) -> c_int;
    fn sealstone_link_poll(link: NonNull<c_void>) -> c_int;
    fn sealstone_link_free(link: NonNull<c_void>);
    fn sealstone_fabric_load() -> c_int;
    fn sealstone_fabric_explain(error: c_int) -> *const c_char;
}

pub(crate) fn check() -> Result<()> {
    // SAFETY: this is the one call.
    static IS_LOADED: LazyLock<bool> = LazyLock::new(|| unsafe { sealstone_fabric_load() } != 0);
    ensure!(*IS_LOADED, "RDMA needs libfabric.so.1, which cannot be loaded");
    Ok(())
}

fn checked(result: c_int) -> Result<c_int> {
    if result >= 0 {
        return Ok(result);
    }
    // SAFETY: the library has been loaded, and the text is static.
    let cause = unsafe { CStr::from_ptr(sealstone_fabric_explain(result)) };
    bail!("RDMA has failed: {}", cause.to_string_lossy())
}

fn node(address: IpAddr) -> Result<CString> {
    Ok(CString::new(address.to_canonical().to_string())?)
}

fn milliseconds(time: Duration) -> c_int {
    time.as_millis().try_into().unwrap_or(c_int::MAX)
}

pub(crate) struct Link {
    raw: NonNull<c_void>,
    /// The first half is the other side's to write, at any time. The second is sent from.
    buffer: MmapRaw,
    /// The address and the key of the other side's first half.
    target: [u64; 2],
}

// SAFETY: libfabric's objects may be used by any one thread at a time.
unsafe impl Send for Link {}

// SAFETY (of each call below): the link is alive, and so is its buffer; names are strings.
impl Link {
    fn new() -> Result<Self> {
        check()?;
        let buffer = MmapRaw::from(MmapMut::map_anon(2 * REPLY_BYTES)?);
        // SAFETY: see above.
        let raw = unsafe { sealstone_link_new(buffer.as_mut_ptr(), REPLY_BYTES) }
            .context("out of memory")?;
        Ok(Self { raw, buffer, target: [0; 2] })
    }

    /// Listens where the client has reached us, and sends it the port.
    pub(crate) fn accept(mut stream: &TcpStream, patience: Duration) -> Result<Self> {
        let (link, node) = (Self::new()?, node(stream.local_addr()?.ip())?);
        // SAFETY: see above.
        let port = checked(unsafe { sealstone_link_listen(link.raw, node.as_ptr()) })?;
        frames::write(&mut stream, &(port as u16).to_be_bytes())?;
        // SAFETY: see above.
        checked(unsafe { sealstone_link_accept(link.raw, milliseconds(patience)) })?;
        link.exchange_targets(stream, patience)
    }

    /// Connects to `port`, on the machine at the other end of `stream` and no other.
    pub(crate) fn connect(stream: &TcpStream, port: &[u8], patience: Duration) -> Result<Self> {
        let (link, node) = (Self::new()?, node(stream.peer_addr()?.ip())?);
        let port = CString::new(
            u16::from_be_bytes(port.try_into().context("the server has sent no port")?).to_string(),
        )?;
        // SAFETY: see above.
        checked(unsafe {
            sealstone_link_connect(link.raw, node.as_ptr(), port.as_ptr(), milliseconds(patience))
        })?;
        link.exchange_targets(stream, patience)
    }

    fn exchange_targets(mut self, mut stream: &TcpStream, patience: Duration) -> Result<Self> {
        // SAFETY: see above.
        unsafe { sealstone_link_target(self.raw, &mut self.target) };
        frames::write(&mut stream, &postcard::to_allocvec(&self.target)?)?;
        self.target = postcard::from_bytes(&frames::read(stream, patience)?)
            .context("the other side has sent no key")?;
        Ok(self)
    }

    /// Where the next frame is to be put.
    pub(crate) fn outgoing(&mut self) -> &mut [u8] {
        // SAFETY: only we can write this half, and `send` does not return while it is being read.
        unsafe { slice::from_raw_parts_mut(self.buffer.as_mut_ptr().add(REPLY_BYTES), REPLY_BYTES) }
    }

    pub(crate) fn send(&mut self, bytes: usize) -> Result<()> {
        // SAFETY: see above.
        checked(unsafe { sealstone_link_write(self.raw, bytes.min(REPLY_BYTES), &self.target) })
            .map(drop)
    }

    /// Waits for a frame, and tells where it is. If `stream` stirs first, the other side has gone.
    pub(crate) fn receive(&mut self, stream: &TcpStream, patience: Duration) -> Result<Span> {
        let start = Instant::now();
        loop {
            // SAFETY: see above.
            let arrived = checked(unsafe { sealstone_link_poll(self.raw) });
            if let Ok(bytes @ 1..) = arrived {
                let address = self.buffer.as_ptr().expose_provenance() as u64;
                return Ok(Span { address, bytes: (bytes as u64).min(REPLY_BYTES as u64) });
            }
            if start.elapsed() < EAGER && arrived.is_ok() {
                thread::yield_now();
                continue;
            }
            stream.set_read_timeout(Some(Duration::from_millis(1)))?;
            match stream.peek(&mut [0]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => arrived?,
                _ => bail!(io::Error::from(ErrorKind::UnexpectedEof)),
            };
            ensure!(start.elapsed() < patience, io::Error::from(ErrorKind::TimedOut));
        }
    }

    /// The bytes of a frame that `receive` has told of.
    pub(crate) fn copy(&self, frame: Span) -> Vec<u8> {
        let mut bytes = vec![0; (frame.bytes as usize).min(REPLY_BYTES)];
        // SAFETY: the buffer has that many. A side that changes them meanwhile only spoils its frame.
        unsafe { self.buffer.as_ptr().copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        bytes
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: it is not used again, and goes before its buffer.
        unsafe { sealstone_link_free(self.raw) };
    }
}
