//! Lines of text or JSON.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use chrono::{DateTime, Utc};
use encoding_rs::{Encoding, UTF_8};

use super::Emit;
use crate::format::{LineDecoder, LineFormat};

/// Above the largest request that a broker takes by default, also in base64.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// A batch ends where the input pauses, so that a line which is typed is sent at once.
pub fn read(mut input: BufReader<File>, format: LineFormat, emit: Emit<'_>) -> io::Result<()> {
    let (mut decoder, mut line) = (LineDecoder::new(format), Vec::new());
    let mut now = 0;
    for number in 1u64.. {
        if decoder.rows() > 0 && !input.buffer().contains(&b'\n') {
            emit(decoder.finish())?;
        }
        line.clear();
        if (&mut input).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if decoder.rows() == 0 {
            now = DateTime::<Utc>::from(std::time::SystemTime::now()).timestamp_millis();
        }
        if let Err(cause) = trim(&line, number == 1).and_then(|line| decoder.push(line, now)) {
            emit(decoder.finish())?;
            return Err(io::Error::other(format!("stopped at line {number}: {cause}")));
        }
    }
    Ok(())
}

fn trim(line: &[u8], is_first: bool) -> Result<&[u8], String> {
    if line.len() as u64 > MAX_LINE_BYTES {
        return Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20));
    }
    // Lines go to Kafka as the bytes that they are, so nothing is decoded.
    let line = match Encoding::for_bom(line).filter(|_| is_first) {
        Some((encoding, length)) if encoding == UTF_8 => &line[length..],
        Some((encoding, _)) => return Err(format!("it is {}; save it as UTF-8", encoding.name())),
        None => line,
    };
    Ok(line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line))
}
