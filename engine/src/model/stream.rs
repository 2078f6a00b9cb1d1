//! The items of a run's streams. The order of fields is the stored format.
//!
//! They lie in *pages* beside the history, so replay never reads them. A page is a blob of the run,
//! and so is checksummed, backed up and purged as its values are.

use std::borrow::Cow;

use musher_storage::RunKey;
use serde::{Deserialize, Serialize};

use super::payload::Payloads;
use super::{Data, Error, Limits, Payload, Stream};

const ITEM_BYTES_MAX: usize = 1 << 20;
/// The blobs of values are numbered from 0, and stay far below this.
const FIRST_PAGE: u32 = 1 << 31;
pub(crate) const PAGES_MAX: u32 = u32::MAX - FIRST_PAGE;

#[derive(Serialize, Deserialize)]
pub(crate) struct Emitted {
    pub(crate) stream: Cow<'static, str>,
    pub(crate) value: Payload,
    /// The call that wrote it, unless the workflow's code did.
    pub(crate) call: Option<(RunKey, u32)>,
    pub(crate) begins_again: bool,
}

impl Emitted {
    pub(crate) fn new<T: Data>(
        stream: Stream<T>,
        value: &T,
        payloads: &Payloads,
        limits: &Limits,
    ) -> Result<Self, Error> {
        limits.check_name("a stream's name", &stream.name)?;
        let value = payloads.encode(value, format_args!("an item of stream `{}`", stream.name))?;
        if value.len() > ITEM_BYTES_MAX {
            return Err(Error::Invalid(format!(
                "an item of stream `{}` is {} bytes, over the limit of {ITEM_BYTES_MAX}; split it",
                stream.name,
                value.len()
            )));
        }
        Ok(Self { stream: stream.name, value, call: None, begins_again: false })
    }
}

/// The number of the blob that holds a page.
pub(crate) fn blob_of(page: u32) -> u32 {
    FIRST_PAGE.saturating_add(page)
}

/// Cuts items into pages of about one large item's size, since a reader holds several at once.
pub(crate) fn pages_of(items: &[Emitted]) -> impl Iterator<Item = &[Emitted]> {
    let mut bytes = 0;
    items.split_inclusive(move |item| {
        bytes += size_of::<Emitted>() + item.value.len();
        let is_full = bytes >= ITEM_BYTES_MAX;
        bytes = if is_full { 0 } else { bytes };
        is_full
    })
}
