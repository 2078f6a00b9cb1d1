//! The binary encoding that the sled store and backups share.
//!
//! Numbers are LEB128, and byte strings carry their length. The encoding is part of the stored
//! format, so it is written out here rather than derived.

use crate::{Batch, Blob, Error, Receipt, RunKey, Status, Summary, Timestamp};

/// Bytes that no encoder here has written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

impl Malformed {
    pub(crate) fn at(self, place: impl ToString) -> Error {
        Error::damaged(place, "its contents cannot be decoded")
    }
}

/// A status is stored as its place in this list, so new ones go at the end.
const STATUSES: [Status; 12] = [
    Status::Scheduled,
    Status::Running,
    Status::Retrying,
    Status::Paused,
    Status::Stalled,
    Status::Completed,
    Status::Failed,
    Status::Cancelled,
    Status::Terminated,
    Status::TimedOut,
    Status::Continued,
    Status::Queued,
];

pub(crate) fn status_code(status: Status) -> u64 {
    STATUSES.iter().take_while(|listed| **listed != status).count() as u64
}

/// Appends values for a [`Reader`] to take back in the same order.
pub(crate) trait Put {
    fn put_raw(&mut self, bytes: &[u8]);

    fn put_number(&mut self, number: u64);

    fn put_count(&mut self, count: usize) {
        self.put_number(count as u64);
    }

    fn put_word(&mut self, word: u64) {
        self.put_raw(&word.to_le_bytes());
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_count(bytes.len());
        self.put_raw(bytes);
    }

    /// Leaves out the key, which its container holds.
    fn put_summary(&mut self, summary: &Summary) {
        self.put_number(status_code(summary.status));
        self.put_bytes(summary.workflow.as_bytes());
        self.put_count(summary.labels.len());
        for (name, value) in &summary.labels {
            self.put_bytes(name.as_bytes());
            self.put_bytes(value.as_bytes());
        }
        self.put_number(summary.started_at.as_micros());
        for time in [summary.closed_at, summary.wake_at] {
            self.put_number(time.map_or(0, |time| time.as_micros() + 1));
        }
        self.put_bytes(summary.id.as_bytes());
        self.put_bytes(&summary.detail);
    }

    fn put_batch(&mut self, batch: &Batch) {
        self.put_batch_with(batch, &batch.blobs);
    }

    /// Puts `blobs` in place of the batch's own. Nothing may follow.
    fn put_batch_with(&mut self, batch: &Batch, blobs: &[Blob]) {
        self.put_count(batch.events().len());
        let mut previous = RunKey(0);
        for (run, position, event) in batch.events() {
            self.put_number(run.0 ^ previous.0);
            self.put_number(position.into());
            self.put_bytes(event);
            previous = run;
        }
        self.put_count(batch.summaries.len());
        for summary in &batch.summaries {
            self.put_number(summary.key.0);
            self.put_summary(summary);
        }
        self.put_count(batch.receipts.len());
        for receipt in &batch.receipts {
            self.put_bytes(receipt.id.as_bytes());
            self.put_bytes(receipt.request_key.as_bytes());
            self.put_number(receipt.run.0);
        }
        self.put_count(batch.purges.len());
        batch.purges.iter().for_each(|run| self.put_number(run.0));
        self.put_count(batch.note.iter().len());
        batch.note.iter().for_each(|note| self.put_bytes(note));
        for blob in blobs {
            self.put_number(blob.run.0);
            self.put_number(blob.number.into());
            self.put_bytes(&blob.bytes);
        }
    }
}

impl Put for Vec<u8> {
    fn put_raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn put_number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.push(number as u8);
    }
}

/// Takes values from the front of some bytes.
pub(crate) struct Reader<'a>(&'a [u8]);

/// A summary without its key, borrowed from its encoding.
pub(crate) struct SummaryRef<'a> {
    pub(crate) status: Status,
    pub(crate) workflow: &'a str,
    pub(crate) labels: Vec<(&'a str, &'a str)>,
    pub(crate) started_at: Timestamp,
    closed_at: Option<Timestamp>,
    pub(crate) wake_at: Option<Timestamp>,
    pub(crate) id: &'a str,
    detail: &'a [u8],
}

impl<'a> SummaryRef<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Malformed> {
        Reader::whole(bytes, Reader::summary)
    }

    pub(crate) fn to_summary(&self, key: RunKey) -> Summary {
        Summary {
            key,
            id: self.id.into(),
            workflow: self.workflow.into(),
            labels: self.labels.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            started_at: self.started_at,
            closed_at: self.closed_at,
            status: self.status,
            wake_at: self.wake_at,
            detail: self.detail.to_vec(),
        }
    }
}

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Decodes a value that must use up all of `bytes`.
    pub(crate) fn whole<T>(
        bytes: &'a [u8],
        decode: impl FnOnce(&mut Self) -> Result<T, Malformed>,
    ) -> Result<T, Malformed> {
        let mut reader = Self(bytes);
        let value = decode(&mut reader)?;
        reader.0.is_empty().then_some(value).ok_or(Malformed)
    }

    pub(crate) fn rest(&self) -> &'a [u8] {
        self.0
    }

    pub(crate) fn raw(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    pub(crate) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(Malformed)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number.try_into().map_err(|_| Malformed);
            }
        }
        Err(Malformed)
    }

    pub(crate) fn word(&mut self) -> Result<u64, Malformed> {
        self.raw(8)?.try_into().map(u64::from_le_bytes).map_err(|_| Malformed)
    }

    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.number()?;
        self.raw(length)
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    /// A count, then that many items. Memory grows with the items found, never with the count.
    pub(crate) fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..self.number::<usize>()?).map(|_| item(self)).collect()
    }

    fn summary(&mut self) -> Result<SummaryRef<'a>, Malformed> {
        Ok(SummaryRef {
            status: *STATUSES.get(self.number::<usize>()?).ok_or(Malformed)?,
            workflow: self.text()?,
            labels: self.list(|label| Ok((label.text()?, label.text()?)))?,
            started_at: Timestamp::from_micros(self.number()?),
            closed_at: self.optional_time()?,
            wake_at: self.optional_time()?,
            id: self.text()?,
            detail: self.bytes()?,
        })
    }

    fn optional_time(&mut self) -> Result<Option<Timestamp>, Malformed> {
        Ok(self.number::<u64>()?.checked_sub(1).map(Timestamp::from_micros))
    }

    fn run(&mut self) -> Result<RunKey, Malformed> {
        self.number().map(RunKey)
    }

    pub(crate) fn batch(&mut self) -> Result<Batch, Malformed> {
        let mut batch = Batch::default();
        let mut run = RunKey(0);
        for _ in 0..self.number::<usize>()? {
            run.0 ^= self.number::<u64>()?;
            batch.append(run, self.number()?, self.bytes()?);
        }
        batch.summaries =
            self.list(|item| item.run().and_then(|key| Ok(item.summary()?.to_summary(key))))?;
        batch.receipts = self.list(|item| {
            Ok(Receipt {
                id: item.text()?.into(),
                request_key: item.text()?.into(),
                run: item.run()?,
            })
        })?;
        batch.purges = self.list(Self::run)?;
        batch.note = self.list(Self::bytes)?.pop().map(<[u8]>::to_vec);
        while !self.rest().is_empty() {
            batch.blobs.push(Blob::new(self.run()?, self.number()?, self.bytes()?.to_vec()));
        }
        Ok(batch)
    }
}
