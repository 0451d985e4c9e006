//! Turns bytes into UTF-8, with encoding_rs and chardetng.
//!
//! What cannot be decoded comes out as a byte that is not UTF-8, for the parser to refuse with its line.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::mem;
use std::path::PathBuf;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{
    Decoder, DecoderResult, Encoding, ISO_8859_2, UTF_8, WINDOWS_1250, WINDOWS_1252,
};
use sealstone_terminal::Notices;

use super::source::Stream;

const BUFFER_BYTES: usize = 64 << 10;
/// An encoding is told from so much text, starting at the first byte that is not ASCII.
const SAMPLE_BYTES: u64 = 1 << 20;
/// Signs of Windows-1252 such as `£`, `µ` and `°`. chardetng judges by letters, and takes these for some.
const SYMBOLS: &[u8] =
    b"\x80\x85\x91\x92\x93\x94\x95\x96\x97\x99\xa0\xa2\xa3\xa5\xa7\xa9\xab\xae\xb0\xb2\xb5\xb7\xbb\xbc\xbd\xbe";
const MALFORMED: u8 = 0xff;

/// A stream in a known encoding, as UTF-8 without a mark.
pub(super) struct Transcoder {
    source: BufReader<Stream>,
    /// Present until the end.
    decoder: Option<Decoder>,
    decoded: Cursor<Vec<u8>>,
    is_guess: bool,
}

impl Transcoder {
    pub(super) fn new(encoding: &'static Encoding, source: Stream) -> Self {
        let source = BufReader::with_capacity(BUFFER_BYTES, source);
        Self {
            source,
            decoder: Some(encoding.new_decoder()),
            decoded: Cursor::default(),
            is_guess: false,
        }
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
            // A single-byte encoding gives a control character for a byte that it does not use.
            let is_unused =
                |&at: &usize| decoder.encoding().is_single_byte() && text[at + 1] < 0xa0;
            let unused = memchr::memchr_iter(0xc2, text).find(is_unused).filter(|_| self.is_guess);
            text.truncate(unused.unwrap_or(written));
            let is_malformed = unused.is_some() || matches!(result, DecoderResult::Malformed(..));
            text.extend(is_malformed.then_some(MALFORMED));
            self.source.consume(read);
            self.decoded.set_position(0);
            self.decoder.take_if(|_| is_last || is_malformed);
        }
        self.decoded.read(buffer)
    }
}

/// A stream whose encoding nothing names. That matters only from its first byte that is not ASCII.
pub(super) struct Unlabelled {
    source: Stream,
    /// Who is told of the guess, until it has been made.
    undecided: Option<(PathBuf, Notices)>,
}

impl Unlabelled {
    pub(super) fn new(source: Stream, path: PathBuf, notices: Notices) -> Self {
        Self { source, undecided: Some((path, notices)) }
    }
}

impl Read for Unlabelled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        let Some((path, notices)) = self.undecided.take_if(|_| !buffer[..len].is_ascii()) else {
            return Ok(len);
        };
        let mut sample = buffer[..len].to_vec();
        self.source.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample)?;
        let encoding = guess(&sample);
        let all = Box::new(
            Cursor::new(sample).chain(mem::replace(&mut self.source, Box::new(io::empty()))),
        );
        self.source = if encoding == UTF_8 {
            all
        } else {
            let (path, name) = (path.display(), encoding.name());
            notices.give(format_args!(
                "{path}: reading as {name}, which is a guess; --encoding names another"
            ));
            Box::new(Transcoder { is_guess: true, ..Transcoder::new(encoding, all) })
        };
        self.source.read(buffer)
    }
}

/// What mixes UTF-8 with something else, or shows too little, is taken for UTF-8, and so is refused.
fn guess(sample: &[u8]) -> &'static Encoding {
    let mut lines =
        sample.split_inclusive(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_ascii());
    // The sample can end within a character.
    let is_utf8 = |line: &[u8]| {
        str::from_utf8(line)
            .map_or_else(|error| error.error_len().is_none() && line.len() > BUFFER_BYTES, |_| true)
    };
    if lines.clone().next().is_none_or(is_utf8) {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    lines.clone().for_each(|line| _ = detector.feed(line, false));
    let guess = |domain: Option<&[u8]>| detector.guess(domain, Utf8Detection::Deny);
    let letters = (0x80..=0xff).filter(|byte| !SYMBOLS.contains(byte) && sample.contains(byte));
    let legacy = match (letters.take(4).count(), guess(None)) {
        (0, _) => WINDOWS_1252,
        (1, other) if other != WINDOWS_1252 => return UTF_8,
        // Where the two are close, as on a Czech site, a table is likelier to come from Windows.
        (_, central) if central == ISO_8859_2 => guess(Some(b"cz")),
        (..=3, rare) if rare.is_single_byte() && ![WINDOWS_1250, WINDOWS_1252].contains(&rare) => {
            return UTF_8;
        }
        (_, legacy) => legacy,
    };
    if legacy.is_single_byte() && lines.any(is_utf8) { UTF_8 } else { legacy }
}
