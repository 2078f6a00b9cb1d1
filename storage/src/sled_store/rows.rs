//! How runs become the sorted rows of a table.
//!
//! A key is a family byte and then fields that sort as their values do.

use smallvec::SmallVec;

use crate::codec::{Malformed, Reader};
use crate::{Receipt, RunKey, Timestamp, Wake};

/// A kind of row. A block holds rows of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Run, last position → first position and events.
    History,
    /// Run → summary.
    Summary,
    /// Id, run.
    Id,
    /// Time, run.
    Wake,
    /// Id, request key, run.
    Receipt,
    /// Run, id, request key: the receipts to delete with a run.
    Taken,
    /// Run, number → a blob, or where it is.
    Blob,
}

impl Family {
    pub(super) const COUNT: usize = 7;
    pub(super) const ALL: [Self; Self::COUNT] = [
        Self::History,
        Self::Summary,
        Self::Id,
        Self::Wake,
        Self::Receipt,
        Self::Taken,
        Self::Blob,
    ];

    pub(super) fn of(key: &[u8]) -> Result<Self, Malformed> {
        key.first().and_then(|&byte| Self::ALL.get(usize::from(byte))).copied().ok_or(Malformed)
    }

    /// A key with no fields yet.
    pub(super) fn key(self) -> Key {
        Key(SmallVec::new()).then(&[self as u8])
    }

    /// Whether its keys begin with names, which come in no order, unlike runs and times.
    pub(super) fn is_named(self) -> bool {
        matches!(self, Self::Id | Self::Receipt)
    }

    /// The start of a key that lookups ask for: the run, or the names.
    pub(super) fn subject(self, key: &[u8]) -> Option<&[u8]> {
        match self {
            Self::History | Self::Summary | Self::Taken | Self::Blob => key.get(..9),
            Self::Id | Self::Receipt => key.get(..key.len().checked_sub(8)?),
            Self::Wake => None,
        }
    }
}

/// A key, or the start of one.
#[derive(Clone, Debug)]
pub(crate) struct Key(SmallVec<[u8; 96]>);

impl Key {
    pub(super) fn run(self, run: RunKey) -> Self {
        self.then(&run.0.to_be_bytes())
    }

    pub(super) fn position(self, position: u32) -> Self {
        self.then(&position.to_be_bytes())
    }

    /// UTF-8 never uses 255, so adding one to each byte frees 0 to end a name and keeps the order.
    pub(super) fn name_prefix(mut self, prefix: &str) -> Self {
        let start = self.0.len();
        self.0.extend_from_slice(prefix.as_bytes());
        self.0[start..].iter_mut().for_each(|byte| *byte += 1);
        self
    }

    pub(super) fn name(self, name: &str) -> Self {
        self.name_prefix(name).then(&[0])
    }

    /// The lowest key above this one.
    pub(super) fn successor(self) -> Self {
        self.then(&[0])
    }

    fn then(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}

impl std::ops::Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

pub(super) fn id_key(id: &str, run: RunKey) -> Key {
    Family::Id.key().name(id).run(run)
}

pub(super) fn wake_key((time, run): Wake) -> Key {
    Family::Wake.key().then(&time.as_micros().to_be_bytes()).run(run)
}

/// The two rows of a receipt.
pub(super) fn receipt_keys(Receipt { id, request_key, run }: &Receipt) -> [Key; 2] {
    [
        Family::Receipt.key().name(id).name(request_key).run(*run),
        Family::Taken.key().run(*run).name(id).name(request_key),
    ]
}

/// The run that a summary, id, wake or receipt key ends with.
pub(super) fn run_of(key: &[u8]) -> Result<RunKey, Malformed> {
    key.last_chunk().map(|bytes| RunKey(u64::from_be_bytes(*bytes))).ok_or(Malformed)
}

pub(super) fn wake_of(key: &[u8]) -> Result<Wake, Malformed> {
    let time = key.get(1..).and_then(<[u8]>::first_chunk).ok_or(Malformed)?;
    Ok((Timestamp::from_micros(u64::from_be_bytes(*time)), run_of(key)?))
}

/// The receipt that a [`Family::Taken`] key stands for.
pub(super) fn receipt_of(key: &[u8]) -> Result<Receipt, Malformed> {
    let (subject, names) = key.split_at_checked(9).ok_or(Malformed)?;
    let mut names = names_in(names);
    let mut name = || names.next().ok_or(Malformed)?;
    Ok(Receipt { id: name()?.into(), request_key: name()?.into(), run: run_of(subject)? })
}

/// The id of a [`Family::Id`] key.
pub(super) fn id_of(key: &[u8]) -> Result<String, Malformed> {
    names_in(key.get(1..).ok_or(Malformed)?).next().ok_or(Malformed)?
}

fn names_in(fields: &[u8]) -> impl Iterator<Item = Result<String, Malformed>> {
    let names = fields.split(|byte| *byte == 0).map(|name| name.iter().map(|byte| byte - 1));
    names.map(|bytes| String::from_utf8(bytes.collect()).map_err(|_| Malformed))
}

/// The run and last position of a [`Family::History`] key, or the run and number of a blob's.
pub(super) fn numbered(key: &[u8]) -> Result<(RunKey, u32), Malformed> {
    let (subject, position) = key.split_last_chunk().ok_or(Malformed)?;
    Ok((run_of(subject)?, u32::from_be_bytes(*position)))
}

/// Consecutive events of one run.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    pub(super) first: u32,
    /// The events, each with its length.
    packed: &'a [u8],
}

impl<'a> Stretch<'a> {
    pub(super) fn decode(value: &'a [u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(value);
        Ok(Self { first: reader.number()?, packed: reader.rest() })
    }

    pub(super) fn events(self) -> impl Iterator<Item = Result<&'a [u8], Malformed>> {
        let mut reader = Reader::new(self.packed);
        std::iter::from_fn(move || (!reader.rest().is_empty()).then(|| reader.bytes()))
    }
}
