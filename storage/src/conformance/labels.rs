//! A run may gain labels and events at any time, also once it has closed.

use super::{Subject, completed, listed, running, start};
use crate::{Filter, MemoryStore, RunKey, Status, Store, Summary};

fn flagged(mut run: Summary) -> Summary {
    run.labels.insert("flag".into(), "raised".into());
    Summary { detail: vec![4], ..run }
}

fn flagged_runs() -> Filter {
    Filter::all().label("flag", "raised")
}

/// Runs 1 and 2 close without labels, and gain one and an event after a restart. Run 3 is left be.
fn flag_after_closing(subject: Subject) -> Subject {
    subject.commit(|batch| (1..=3).for_each(|key| start(batch, closed(key))));
    let subject = subject.reopen();
    for key in 1..=2 {
        subject.commit(|batch| {
            batch.append(RunKey(key), 1, b"late");
            batch.summaries.push(flagged(closed(key)));
        });
    }
    subject
}

fn closed(key: u64) -> Summary {
    Summary { labels: [].into(), ..completed(running(key, &format!("run-{key}"))) }
}

/// It is found by the new label and the old, whether it gains it while open or as it closes.
pub fn a_gained_label_is_found(subject: Subject) {
    subject.commit(|batch| (1..=3).for_each(|key| start(batch, running(key, "a"))));
    let subject = subject.reopen();
    let changed = [flagged(running(1, "a")), flagged(completed(running(3, "a")))];
    subject.commit(|batch| batch.summaries.extend(changed.clone()));
    subject.check_across_restart(|store| {
        assert_eq!(store.list(&flagged_runs().oldest_first(), 9).unwrap().runs, changed);
        assert_eq!(listed(store, &flagged_runs().label("region", "north")), [3, 1]);
        assert_eq!(listed(store, &flagged_runs().status(Status::Running)), [1]);
        assert_eq!(listed(store, &flagged_runs().id_prefix("a")), [1, 3]);
        assert_eq!(listed(store, &Filter::all().label("region", "north")), [3, 2, 1]);
    });
}

/// Every read shows them, and so does an export.
pub fn a_closed_run_gains_events_and_labels(subject: Subject) {
    let check = |store: &dyn Store| {
        assert_eq!(listed(store, &flagged_runs()), [2, 1]);
        assert_eq!(listed(store, &flagged_runs().status(Status::Completed)), [2, 1]);
        assert_eq!(store.find("run-1").unwrap(), Some(flagged(closed(1))));
        assert_eq!(store.history(RunKey(1), 0, 9).unwrap(), [&b"started"[..], b"late"]);
        store.check().unwrap();
    };
    let subject = flag_after_closing(subject).check_across_restart(check);

    let copy = MemoryStore::new();
    let epoch = copy.acquire().unwrap().epoch;
    subject.store.export(&mut |batch| Ok(copy.commit(epoch, batch)?)).unwrap();
    check(&copy);
}

/// Neither the summary that it closed with nor its later one is left.
pub fn a_purge_removes_what_a_closed_run_gained(subject: Subject) {
    let subject = flag_after_closing(subject).reopen();
    subject.commit(|batch| batch.purges.push(RunKey(1)));
    subject.check_across_restart(|store| {
        assert_eq!(listed(store, &flagged_runs()), [2]);
        assert_eq!(listed(store, &Filter::all()), [3, 2]);
        assert_eq!(store.summary(RunKey(1)).unwrap(), None);
        assert!(store.history(RunKey(1), 0, 9).unwrap().is_empty());
        store.check().unwrap();
    });
}
