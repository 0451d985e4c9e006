//! A frame is its length, in two bytes with the high one first, and its bytes.
//!
//! An empty frame from a server says that it is hanging up, and the next one says why.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub(super) fn write(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    let len = u16::try_from(frame.len()).map_err(|_| io::Error::other("a frame is too long"))?;
    to.write_all(&[&len.to_be_bytes(), frame].concat())
}

/// The other end may be gone already.
pub(super) fn hang_up(mut stream: &TcpStream, reason: &str) {
    _ = write(&mut stream, &[]).and_then(|()| write(&mut stream, reason.as_bytes()));
}

/// As [`read`], for a server: `None` if the client has hung up.
pub(super) fn read_request(stream: &TcpStream, patience: Duration) -> io::Result<Option<Vec<u8>>> {
    match read(stream, patience) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        frame => frame.map(Some),
    }
}

/// The whole frame must come within `patience`, however its bytes trickle.
pub(super) fn read(stream: &TcpStream, patience: Duration) -> io::Result<Vec<u8>> {
    let (mut timed, mut len) = (Timed { stream, deadline: Instant::now() + patience }, [0; 2]);
    timed.read_exact(&mut len)?;
    let mut frame = vec![0; u16::from_be_bytes(len).into()];
    timed.read_exact(&mut frame).map(|()| frame)
}

struct Timed<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left =
            self.deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero());
        self.stream.set_read_timeout(Some(left.ok_or(ErrorKind::TimedOut)?))?;
        let is_late = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
        self.stream
            .read(buffer)
            .map_err(|error| if is_late(&error) { ErrorKind::TimedOut.into() } else { error })
    }
}
