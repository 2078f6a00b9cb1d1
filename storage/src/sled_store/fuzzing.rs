//! One way into every decoder, for fuzzers and property tests.

use std::path::Path;

use super::frames::Chunk;
use super::journal::Frame;
use super::manifest::Manifest;
use super::rows::{self, Family, Stretch};
use super::tables::{Block, Synopsis, Table};
use super::value_log::BlobRow;
use crate::backup;
use crate::codec::{Put, Reader, SummaryRef};
use crate::seal::unseal;

/// Gives any bytes to each decoder, past the checksums that would stop a fuzzer, and counts the
/// decoders that accept them. A panic is a bug.
pub fn fuzz_decoders(bytes: &[u8]) -> usize {
    let accepted = [
        unseal(0, bytes).is_ok(),
        backup::read(bytes, Path::new("fuzzed"), &mut |_| Ok(())).is_ok(),
        Reader::whole(bytes, Chunk::decode).is_ok(),
        Reader::whole(bytes, Frame::decode).is_ok(),
        Reader::whole(bytes, Manifest::decode).is_ok(),
        Reader::whole(bytes, Table::decode).is_ok(),
        batch_survives_encoding(bytes),
        Block::decode(bytes.to_vec()).is_ok_and(|block| decode_rows(&block) > 0),
    ];
    accepted.into_iter().filter(|accepted| *accepted).count()
}

fn batch_survives_encoding(bytes: &[u8]) -> bool {
    let Ok(batch) = Reader::whole(bytes, Reader::batch) else { return false };
    let mut encoded = Vec::new();
    encoded.put_batch(&batch);
    let again = Reader::whole(&encoded, Reader::batch);
    assert_eq!(format!("{:?}", again.ok()), format!("{:?}", Some(batch)));
    true
}

fn decode_rows(block: &Block) -> usize {
    let rows = block.rows().flat_map(|row| {
        [
            rows::wake_of(row.key).is_ok(),
            rows::id_of(row.key).is_ok(),
            rows::receipt_of(row.key).is_ok(),
            rows::numbered(row.key).is_ok(),
            BlobRow::decode(row.value).is_ok(),
            SummaryRef::decode(row.value).is_ok(),
            Stretch::decode(row.value).is_ok_and(|it| it.events().all(|event| event.is_ok())),
        ]
    });
    let synopses = Family::ALL.map(|family| Synopsis::of(family, block).is_ok());
    rows.chain(synopses).filter(|accepted| *accepted).count()
}

#[cfg(test)]
mod tests {
    use super::super::frames::Frames;
    use super::*;
    use crate::{
        Batch, Receipt, RunKey, SledOptions, SledStore, Status, Store, Summary, Timestamp,
    };

    fn batch(key: u64) -> Batch {
        let (run, id) = (RunKey(key), format!("order-{key}"));
        let mut batch = Batch::default();
        batch.append(run, 0, b"started");
        batch.blobs.push(crate::Blob::new(run, 0, vec![7; 600]));
        batch.receipts.push(Receipt { id: id.as_str().into(), request_key: "once".into(), run });
        batch.summaries.push(Summary {
            key: run,
            id: id.into(),
            workflow: "order".into(),
            labels: [("region".into(), "north".into())].into(),
            started_at: Timestamp::MAX,
            closed_at: None,
            status: Status::Running,
            wake_at: Some(Timestamp::EPOCH),
            detail: vec![7],
        });
        batch
    }

    /// Everything that a small store holds, a batch, and a backup.
    fn samples() -> Vec<Vec<u8>> {
        let folder = tempfile::tempdir().unwrap();
        let store = SledStore::open_with(folder.path().join("data"), SledOptions::tiny()).unwrap();
        let epoch = store.acquire().unwrap().epoch;
        store.commit(epoch, &batch(1)).unwrap();
        store.settle().unwrap();
        store.commit(epoch, &batch(2)).unwrap();
        backup::write(&store, folder.path().join("backup")).unwrap();

        let mut samples = vec![Vec::new(), std::fs::read(folder.path().join("backup")).unwrap()];
        samples[0].put_batch(&batch(3));
        let frame = store.shared.database.sealed(3).unwrap().unwrap();
        let mut chunk = Vec::new();
        Chunk { commit: 3, version: 1, index: 0, bytes: &frame }.encode(&mut chunk);
        let manifest = Manifest::read(store.path()).unwrap().encode();
        samples.extend([chunk, unseal(3, &frame).unwrap(), manifest]);
        for stored in store.shared.snapshot().stack.tables.iter() {
            let mut list = Vec::new();
            stored.table.encode(false, &mut list);
            samples.push(list);
            let blocks = stored.table.blocks.iter();
            samples.extend(blocks.map(|info| stored.read(info).unwrap().bytes().to_vec()));
        }
        samples
    }

    #[test]
    fn decoders_accept_what_was_written_and_survive_changes_to_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for sample in samples() {
            assert!(fuzz_decoders(&sample) > 0, "{sample:?} was refused");
            let mut mutant = || {
                let mut bytes = sample.clone();
                let at = rng.usize(..bytes.len());
                match rng.u8(..4) {
                    0 => bytes[at] ^= 1 << rng.u8(..8),
                    1 => bytes[at] = rng.u8(..),
                    2 => bytes.truncate(at),
                    _ => drop(bytes.splice(at..at, vec![0xff; rng.usize(1..11)])),
                }
                bytes
            };
            assert!((0..2000).filter(|_| fuzz_decoders(&mutant()) == 0).count() > 0);
        }
    }
}
