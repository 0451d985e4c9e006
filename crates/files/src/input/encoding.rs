//! Turns bytes into text, and never replaces a character that it cannot read.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Result, bail};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::source::Stream;

const BUFFER_BYTES: usize = 64 << 10;

/// The encoding that a byte-order mark names, or that the zero bytes of UTF-16 give away, at its
/// start or at the end of its first line.
pub(super) fn declared_by(head: &[u8]) -> Option<&'static Encoding> {
    // Where zeros abound, a lone byte that looks like the end of a line is half of a character.
    let has_zeros = head.iter().filter(|&&byte| byte == 0).count() > head.len() / 16;
    let ends_line = |unit: &&[u8]| {
        unit.iter().any(|byte| b"\r\n".contains(byte)) && (unit.contains(&0) || !has_zeros)
    };
    let line_end = head.chunks(2).find(ends_line);
    Encoding::for_bom(head).map(|(encoding, _)| encoding).or(match (head, line_end) {
        ([1..=255, 0, 1..=255, 0, ..], _) | (_, Some([_, 0, ..])) => Some(UTF_16LE),
        ([0, 1..=255, 0, 1..=255, ..], _) | (_, Some([0, _, ..])) => Some(UTF_16BE),
        _ => None,
    })
}

/// A stream in a known encoding, as UTF-8 without a mark.
pub(super) struct Transcoder {
    source: BufReader<Stream>,
    /// Present until the end.
    decoder: Option<Decoder>,
    decoded: Cursor<Vec<u8>>,
    line: usize,
}

impl Transcoder {
    pub(super) fn new(encoding: &'static Encoding, source: Stream) -> Self {
        let source = BufReader::with_capacity(BUFFER_BYTES, source);
        Self { source, decoder: Some(encoding.new_decoder()), decoded: Cursor::default(), line: 1 }
    }
}

impl Read for Transcoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let (bytes, text) = (self.source.fill_buf()?, self.decoded.get_mut());
            let is_last = bytes.is_empty();
            text.resize(BUFFER_BYTES, 0);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, text, is_last);
            text.truncate(written);
            self.line += memchr::memchr_iter(b'\n', text).count();
            if let DecoderResult::Malformed(..) = result {
                let (line, name) = (self.line, decoder.encoding().name());
                return Err(io::Error::other(format!("line {line} is not {name}; see --encoding")));
            }
            self.source.consume(read);
            self.decoded.set_position(0);
            self.decoder.take_if(|_| is_last);
        }
        self.decoded.read(buffer)
    }
}

/// The first line, or byte, that speaks for each encoding that a file without a mark can have.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    utf8: Option<usize>,
    windows: Option<usize>,
    neither: Option<usize>,
}

/// `bytes` as UTF-8 if they are, and otherwise as Windows-1252.
pub(super) fn decode(bytes: &[u8]) -> (Cow<'_, str>, Evidence) {
    if let Some(text) = UTF_8.decode_without_bom_handling_and_without_replacement(bytes) {
        let utf8 = Some(Encoding::ascii_valid_up_to(bytes)).filter(|&at| at < bytes.len());
        return (text, Evidence { utf8, ..Evidence::default() });
    }
    let offset = |part: &[u8]| part.as_ptr().addr() - bytes.as_ptr().addr();
    let mut valid = bytes.utf8_chunks().map(|chunk| chunk.valid().as_bytes());
    let utf8 = valid.find(|part| !part.is_ascii());
    let evidence = Evidence {
        utf8: utf8.map(|part| offset(part) + Encoding::ascii_valid_up_to(part)),
        windows: Some(Encoding::utf8_valid_up_to(bytes)),
        neither: bytes.iter().position(|byte| matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d)),
    };
    (WINDOWS_1252.decode_without_bom_handling(bytes).0, evidence)
}

impl Evidence {
    pub(super) fn map(self, place: impl Fn(usize) -> usize) -> Self {
        let [utf8, windows, neither] =
            [self.utf8, self.windows, self.neither].map(|at| at.map(&place));
        Self { utf8, windows, neither }
    }

    pub(super) fn then(self, later: Self) -> Self {
        Self {
            utf8: self.utf8.or(later.utf8),
            windows: self.windows.or(later.windows),
            neither: self.neither.or(later.neither),
        }
    }

    /// The first line that made the file Windows-1252, if it is that throughout.
    pub(super) fn verdict(self) -> Result<Option<usize>> {
        const ADVICE: &str = "name the file's encoding with --encoding";
        match self {
            Self { utf8: Some(yes), windows: Some(no), .. } if yes != no => {
                bail!("line {yes} is UTF-8, but line {no} is not; {ADVICE}")
            }
            Self { utf8: Some(_), windows: Some(line), .. } | Self { neither: Some(line), .. } => {
                bail!("line {line} is neither UTF-8 nor Windows-1252; {ADVICE}")
            }
            Self { windows, .. } => Ok(windows),
        }
    }
}
