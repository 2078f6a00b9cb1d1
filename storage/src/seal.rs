//! Checksummed, and perhaps compressed, bytes: the wrapping of everything that is stored.

use std::cell::RefCell;
use std::io;

use xxhash_rust::xxh3::xxh3_64_with_seed;
use zstd::bulk::{Compressor, Decompressor};

use crate::codec::{Malformed, Put, Reader};
use crate::{Blob, RunKey};

/// A checksum, the length of the body, and its length once expanded (0 if not compressed).
pub(crate) const HEADER_BYTES: usize = 24;

/// Set in the expanded length if the body is a block of LZ4, and not a frame of zstd.
const IS_LZ4: u64 = 1 << 63;

/// Below this size, compression costs more than it saves.
const WORTH_COMPRESSING: usize = 512;

/// How hard to compress.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// LZ4, for bytes that are soon replaced.
    Quick,
    /// zstd, for bytes that are kept.
    Thorough,
}

const ZSTD_LEVEL: i32 = 1;

thread_local! {
    // Making a context costs about as much as using it on one block.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// A checksum, and `contents` wrapped with it. It covers `place`, so bytes that turn up elsewhere
/// fail it.
pub(crate) fn seal(place: u64, contents: &[u8], effort: Effort) -> (u64, Vec<u8>) {
    let compressed = (contents.len() >= WORTH_COMPRESSING).then(|| compress(contents, effort));
    let (body, expanded) = match &compressed {
        Some(Ok((smaller, expanded))) if smaller.len() < contents.len() => {
            (&smaller[..], *expanded)
        }
        _ => (contents, 0),
    };
    wrap(place, expanded, |out| {
        out.reserve_exact(body.len());
        out.put_raw(body);
    })
}

/// Like [`seal`], for contents that do not compress and are too large to copy. `write` appends them.
pub(crate) fn seal_in_place(place: u64, write: impl FnOnce(&mut Vec<u8>)) -> (u64, Vec<u8>) {
    wrap(place, 0, write)
}

fn wrap(place: u64, expanded: u64, write_body: impl FnOnce(&mut Vec<u8>)) -> (u64, Vec<u8>) {
    let mut sealed = vec![0; HEADER_BYTES];
    write_body(&mut sealed);
    let lengths = [(sealed.len() - HEADER_BYTES) as u64, expanded].map(u64::to_le_bytes);
    sealed[8..HEADER_BYTES].copy_from_slice(lengths.as_flattened());
    let checksum = xxh3_64_with_seed(&sealed[8..], place);
    sealed[..8].copy_from_slice(&checksum.to_le_bytes());
    (checksum, sealed)
}

/// Seals a blob for its run and number.
///
/// LZ4 does nearly as well as zstd on JSON, in a third of the time. It does little for prose, and
/// nothing for base64, whose letters zstd packs back into the bytes that they stand for.
pub(crate) fn seal_blob(blob: &Blob) -> Vec<u8> {
    let (place, length) = (place_of_blob(blob.run, blob.number), blob.bytes.len());
    let compressed = lz4_flex::block::compress(&blob.bytes);
    if compressed.len() > length / 3 * 2 {
        return seal(place, &blob.bytes, Effort::Thorough).1;
    }
    wrap(place, length as u64 | IS_LZ4, |out| out.put_raw(&compressed)).1
}

pub(crate) fn unseal_blob(run: RunKey, number: u32, sealed: &[u8]) -> Result<Vec<u8>, Malformed> {
    unseal(place_of_blob(run, number), sealed)
}

fn place_of_blob(run: RunKey, number: u32) -> u64 {
    xxh3_64_with_seed(&number.to_le_bytes(), run.0)
}

/// Also gives the expanded length, as the header has it.
fn compress(contents: &[u8], effort: Effort) -> io::Result<(Vec<u8>, u64)> {
    let length = contents.len() as u64;
    match effort {
        Effort::Quick => Ok((lz4_flex::block::compress(contents), length | IS_LZ4)),
        Effort::Thorough => COMPRESSOR.with_borrow_mut(|zstd| {
            zstd.set_compression_level(ZSTD_LEVEL)?;
            Ok((zstd.compress(contents)?, length))
        }),
    }
}

/// What sealed bytes say of themselves. Only [`unseal`] tells whether it is true.
pub(crate) struct Header {
    pub(crate) checksum: u64,
    pub(crate) body_bytes: u64,
    expanded_bytes: u64,
}

impl Header {
    pub(crate) fn of(sealed: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(sealed);
        Ok(Self {
            checksum: reader.word()?,
            body_bytes: reader.word()?,
            expanded_bytes: reader.word()?,
        })
    }
}

/// The contents that were sealed for `place`.
pub(crate) fn unseal(place: u64, sealed: &[u8]) -> Result<Vec<u8>, Malformed> {
    let header = Header::of(sealed)?;
    if header.checksum != xxh3_64_with_seed(&sealed[8..], place) {
        return Err(Malformed);
    }
    let body = &sealed[HEADER_BYTES..];
    if header.expanded_bytes == 0 {
        return Ok(body.to_vec());
    }
    let mut contents = Vec::new();
    let length = (header.expanded_bytes & !IS_LZ4).try_into().map_err(|_| Malformed)?;
    contents.try_reserve_exact(length).map_err(|_| Malformed)?;
    let found = if header.expanded_bytes & IS_LZ4 == 0 {
        DECOMPRESSOR.with_borrow_mut(|zstd| zstd.decompress_to_buffer(body, &mut contents)).ok()
    } else {
        contents.resize(length, 0);
        lz4_flex::block::decompress_into(body, &mut contents).ok()
    };
    (found == Some(length)).then_some(contents).ok_or(Malformed)
}
