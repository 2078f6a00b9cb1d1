//! The items that one piece of work has emitted, and its shard has yet to take.

use std::borrow::Cow;

use parking_lot::Mutex;

use crate::model::stream::Emitted;
use crate::model::{Error, Failure};

const BYTES_MAX: usize = 32 << 20;

/// It takes no memory until there is an item.
#[derive(Default)]
pub(crate) struct Items(Mutex<Option<Box<Buffer>>>);

#[derive(Default)]
struct Buffer {
    items: Vec<Emitted>,
    bytes: usize,
    /// Those that the work has ever written to.
    streams: Vec<Cow<'static, str>>,
}

impl Items {
    /// Returns whether the shard has to be told, as it has of the first since it last took any.
    pub(crate) fn add(&self, mut item: Emitted, is_repeat: bool) -> Result<bool, Failure> {
        let mut buffer = self.0.lock();
        let buffer = buffer.get_or_insert_default();
        if buffer.bytes > BYTES_MAX {
            let problem = "items are emitted faster than they can be stored";
            return Err(Failure::new(format_args!("{problem}: {}", Error::Overloaded)));
        }
        if is_repeat && !buffer.streams.contains(&item.stream) {
            buffer.streams.push(item.stream.clone());
            item.begins_again = true;
        }
        buffer.bytes += size_of::<Emitted>() + item.value.len();
        buffer.items.push(item);
        Ok(buffer.items.len() == 1)
    }

    pub(crate) fn take(&self) -> Vec<Emitted> {
        self.0.lock().as_mut().map_or_else(Vec::new, |buffer| {
            buffer.bytes = 0;
            std::mem::take(&mut buffer.items)
        })
    }
}
