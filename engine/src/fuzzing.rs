//! One way into the decoder of events and the fold, for fuzzers and property tests.

use musher_storage::RunKey;

use crate::model::Event;
use crate::projection::{Detail, Run, RunInfo};

/// Reads any bytes as a history, in which each event follows a byte that gives its length, and
/// tells whether it is a possible one. A panic is a bug.
pub fn fuzz_history(mut bytes: &[u8]) -> bool {
    let mut events = Vec::new();
    while let Some((&length, rest)) = bytes.split_first() {
        let stored;
        (stored, bytes) = rest.split_at(rest.len().min(length.into()));
        let _ = Detail::decode(stored);
        let Ok(event) = Event::decode(stored) else { return false };
        let encoded = encode(&event);
        assert_eq!(Event::decode(&encoded).map(|it| encode(&it)), Ok(encoded));
        let _ = serde_json::to_string(&event);
        events.push(event);
    }
    let Ok(run) = Run::fold(RunKey(1), "fuzzed".into(), &events) else { return false };
    assert!(RunInfo::decode(run.summary()).is_ok());
    true
}

fn encode(event: &Event) -> Vec<u8> {
    let mut bytes = Vec::new();
    event.clone().encode_into(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Activity, Failure, Retry, Signal, Workflow};
    use crate::runtime::Engine;
    use crate::workflow::Context;

    const ORDER: Workflow<u32, u32> = Workflow::new("order");
    const SHIP: Workflow<u32, u32> = Workflow::new("ship");
    const CHARGE: Activity<u32, u32> = Activity::new("charge");
    const APPROVE: Signal<u32> = Signal::new("approve");
    const MINUTE: Duration = Duration::from_secs(60);

    async fn order(ctx: Context, cents: u32) -> Result<u32, Failure> {
        let _ = ctx.call(CHARGE, cents).retry(Retry::attempts(2)).timeout(MINUTE).await;
        ctx.sleep(MINUTE).await?;
        let approved = ctx.receive(APPROVE).await?;
        ctx.child(SHIP, approved).await
    }

    fn sample() -> Vec<u8> {
        let test = Engine::builder()
            .workflow(ORDER, order)
            .workflow(SHIP, |_, parcels| async move { Ok(parcels) })
            .activity(CHARGE, |_, _| Err(Failure::new("declined")))
            .test()
            .unwrap();
        test.signal_after(MINUTE, "order-1", APPROVE, 2);
        assert_eq!(test.run(ORDER, "order-1", 999).wait().unwrap(), 2);
        let events = test.store().history(RunKey(1), 0, usize::MAX).unwrap();
        let framed = |event: Vec<u8>| [vec![u8::try_from(event.len()).unwrap()], event].concat();
        events.into_iter().flat_map(framed).collect()
    }

    #[test]
    fn a_changed_history_is_folded_or_refused() {
        let (sample, mut rng) = (sample(), fastrand::Rng::with_seed(1));
        assert!(fuzz_history(&sample));
        let mut mutant = || {
            let mut bytes = sample.clone();
            let at = rng.usize(..bytes.len());
            match rng.u8(..3) {
                0 => bytes[at] ^= 1 << rng.u8(..8),
                1 => bytes[at] = rng.u8(..),
                // bincode's mark of a 64-bit number, and the highest one.
                _ => bytes[at..]
                    .iter_mut()
                    .zip([253].into_iter().chain([255; 8]))
                    .for_each(|(byte, highest)| *byte = highest),
            }
            bytes
        };
        let accepted = (0..5000).filter(|_| fuzz_history(&mutant())).count();
        assert!((1..5000).contains(&accepted), "{accepted} were accepted");
    }
}
