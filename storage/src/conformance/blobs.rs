//! Blobs come back as they were written, and go with their run. A store that keeps none says so.

use super::{Subject, running, start};
use crate::{Batch, Blob, Error, MemoryStore, RunKey, Store};

fn contents(run: u64, number: u32) -> Vec<u8> {
    let length = if number == 0 { 10 } else { 200_000 };
    (0..length).map(|index: u32| (index / number.max(1) + run as u32) as u8).collect()
}

fn add(batch: &mut Batch, run: u64, number: u32) {
    batch.blobs.push(Blob::new(RunKey(run), number, contents(run, number)));
}

/// Small and large ones, in any order asked, through a restart and an export, and until a purge.
pub fn blobs_last_as_long_as_their_run(subject: Subject) {
    if !subject.store.keeps_blobs() {
        return assert!(matches!(subject.store.blobs(RunKey(1), &[0]), Err(Error::Unsupported(_))));
    }
    subject.commit(|batch| {
        for run in 1..=2 {
            start(batch, running(run, "a"));
            add(batch, run, 0);
        }
    });
    subject
        .commit(|batch| [(1, 1), (2, 1), (2, 2)].into_iter().for_each(|it| add(batch, it.0, it.1)));
    let subject = subject.check_across_restart(|store| {
        let found = store.blobs(RunKey(1), &[1, 2, 0]).unwrap();
        assert!(found == [Some(contents(1, 1)), None, Some(contents(1, 0))], "the blobs changed");
    });

    subject.commit(|batch| {
        add(batch, 1, 2);
        batch.purges.push(RunKey(1));
    });
    let only_the_second_is_left = |store: &dyn Store| {
        assert_eq!(store.blobs(RunKey(1), &[0, 1, 2]).unwrap(), [None, None, None]);
        let expected = [0, 1, 2].map(|number| Some(contents(2, number)));
        assert!(store.blobs(RunKey(2), &[0, 1, 2]).unwrap() == expected, "the blobs changed");
    };
    let subject = subject.check_across_restart(only_the_second_is_left);
    let copy = MemoryStore::new();
    let epoch = copy.acquire().unwrap().epoch;
    subject.store.export(&mut |batch| Ok(copy.commit(epoch, batch)?)).unwrap();
    only_the_second_is_left(&copy);
}
