//! What the journal and the tables hold of a blob.

use crate::codec::{Malformed, Put, Reader};

/// Where a sealed blob lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) file: u64,
    pub(super) offset: u64,
    pub(super) length: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum BlobRow<'a> {
    /// Its commit had too few bytes of blobs to be worth a second sync.
    Inline(&'a [u8]),
    Filed(Location),
}

impl<'a> BlobRow<'a> {
    pub(crate) fn encode(self) -> Vec<u8> {
        match self {
            Self::Inline(bytes) => [&[0], bytes].concat(),
            Self::Filed(Location { file, offset, length }) => {
                let mut out = Vec::with_capacity(16);
                [1, file, offset, length].into_iter().for_each(|number| out.put_number(number));
                out
            }
        }
    }

    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        match bytes.split_first() {
            Some((0, contents)) => Ok(Self::Inline(contents)),
            Some((1, location)) => Reader::whole(location, |it| {
                Ok(Self::Filed(Location {
                    file: it.number()?,
                    offset: it.number()?,
                    length: it.number()?,
                }))
            }),
            _ => Err(Malformed),
        }
    }

    pub(crate) fn location(self) -> Option<Location> {
        match self {
            Self::Inline(_) => None,
            Self::Filed(location) => Some(location),
        }
    }
}

impl Location {
    pub(crate) fn end(self) -> u64 {
        self.offset.saturating_add(self.length)
    }
}
