//! The encodings of Oozie's files.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::{FileLimits, Report, Source};

/// Holds any XML declaration.
const HEAD_BYTES: usize = 256;

/// Reads XML, in the encoding that it declares.
pub(super) fn read_xml(path: &Path, limits: &FileLimits) -> Result<Source, Report> {
    Source::read_as(path, limits, |bytes| utf8_or(declared(bytes).unwrap_or(UTF_8), bytes))
}

/// Reads a Java properties file, which was Latin-1 before Oozie took to UTF-8.
pub(super) fn read_properties(path: &Path, limits: &FileLimits) -> Result<Source, Report> {
    Source::read_as(path, limits, |bytes| utf8_or(WINDOWS_1252, bytes))
}

/// Oozie reads a definition as UTF-8 whatever it declares, so working files may declare wrongly.
fn utf8_or(other: &'static Encoding, bytes: &[u8]) -> &'static Encoding {
    if str::from_utf8(bytes).is_ok() { UTF_8 } else { other }
}

fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]);
    let Ok(Event::Decl(declaration)) = Reader::from_str(&head).read_event() else { return None };
    let named = Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())?;
    // A declaration that could be read as ASCII is not in UTF-16, even if it says so.
    Some(named.output_encoding())
}
