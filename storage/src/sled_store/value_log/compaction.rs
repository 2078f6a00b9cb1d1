//! Moving the blobs that are still in use out of files that are to be retired.

use super::{BlobRow, Usage, ValueWriter};
use crate::Error;
use crate::sled_store::rows::{self, Family};
use crate::sled_store::tables::{Effect, Row, Span, StoredTable, TableWriter};
use crate::sled_store::view::View;

/// A sync of one file can hold up that of another, and so a commit. This keeps each short.
const BYTES_BETWEEN_SYNCS: u64 = 4 << 20;

/// Takes the `chosen` files out of `usage`. If any blob in them is in use, copies it to the file
/// that `create` makes, and gives that file and the table which says so.
pub(crate) fn compact(
    view: &View,
    chosen: &[u64],
    usage: &mut Usage,
    create: impl FnOnce() -> Result<(ValueWriter, TableWriter), Error>,
) -> Result<Option<(ValueWriter, StoredTable)>, Error> {
    let in_use: Vec<_> = usage.live_bytes().filter(|(file, _)| chosen.contains(file)).collect();
    let mut runs = None;
    for file in chosen {
        let removed = usage.remove(*file).filter(|_| in_use.iter().any(|(used, _)| used == file));
        let Some((lowest, highest)) = removed.map(|it| it.runs) else { continue };
        let (from, to) = runs.unwrap_or((lowest, highest));
        runs = Some((from.min(lowest), to.max(highest)));
    }
    let Some((lowest, highest)) = runs else { return Ok(None) };

    let (mut file, mut table) = create()?;
    let key = |run| Family::Blob.key().run(run);
    let end = key(highest).position(u32::MAX).successor();
    let span = Span::of(Family::Blob.key()).from(Some(key(lowest))).until(Some(end));
    let (stack, mut synced, mut garbage) = (view.stack.uncached(), 0, 0);
    for found in stack.scan(span) {
        let found = found?;
        let ((run, _), row) =
            found.decode(|row| Ok((rows::numbered(row.key)?, BlobRow::decode(row.value)?)))?;
        let Some(old) = row.location().filter(|it| chosen.contains(&it.file)) else { continue };
        // It is copied as it is, so damage stays there to be found.
        let new = file.append(&view.value_file(old)?.read_sealed(old)?)?;
        usage.add(run, new);
        let value = BlobRow::Filed(new).encode();
        table.push(Row { key: found.row().key, value: &value, effect: Effect::Replace })?;
        garbage += found.row().key.len() + found.row().value.len();
        if new.end() - synced >= BYTES_BETWEEN_SYNCS {
            file.sync()?;
            synced = new.end();
        }
    }
    file.sync()?;
    Ok(Some((file, table.finish(0, garbage)?)))
}
