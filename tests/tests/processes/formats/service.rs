//! The service whose runs the fixtures hold. Released fixtures replay against it, so add workflows
//! to it and change none.

use std::path::Path;
use std::time::Duration;

use musher::schedule::ScheduledRun;
use musher::{
    Activity, Attempt, Builder, Codec, Context, Engine, Failure, Fault, Job, OnCancel, OnInterrupt,
    Policy, Queue, Retry, Signal, Stream, Update, Workflow,
};
use musher_flows::Workspace;
use musher_flows::alert::Alerts;
use musher_flows::dag::Dags;
use musher_flows::oozie::{ActionOutput, Oozie, Settings};

/// Plays the scene that its input names.
pub(crate) const SCENE: Workflow<String, String> = Workflow::new("scene");
pub(crate) const REPORT: Workflow<ScheduledRun<String>, String> = Workflow::new("report");
pub(crate) const WORD: Signal<String> = Signal::new("word");
pub(crate) const ADD: Update<u32, u32> = Update::new("add");
pub(crate) const WORDS: Stream<String> = Stream::new("words");
pub(crate) const TOO_MUCH: Fault<u32> = Fault::new("too much");
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

const ECHO: Activity<String, String> = Activity::new("echo");
const SLOW: Activity<(), String> = Activity::new("slow");
const FLAKY: Activity<(), String> = Activity::new("flaky");
const EXPORT: Activity<(), String> = Activity::new("export");
const LATE: Activity<(), String> = Activity::new("late");
const HUNG: Activity<(), String> = Activity::new("hung");
const STOPPABLE: Activity<(), String> = Activity::new("stoppable");
const MOMENT: Duration = Duration::from_millis(300);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The old build leaves every scene unfinished, and the new one can finish it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Build {
    pub(crate) is_old: bool,
}

impl Build {
    pub(crate) fn oozie(self, work: &Path) -> Oozie {
        let oozie = Oozie::new(Workspace::new(work), Settings::default());
        oozie.action_type("page", move |attempt, action| {
            self.linger(attempt)?;
            match action.body.text_of("team") {
                Some("billing") => Ok(ActionOutput::default()),
                other => Err(Failure::new(format!("there is no team {other:?}"))),
            }
        })
    }

    pub(crate) fn service(self, oozie: &Oozie, work: &Path) -> Builder {
        let builder = Engine::builder()
            .enable_schedules()
            .queue(Queue::new("limited").rate(1000, Duration::from_secs(1)))
            .queue(Queue::new("single").concurrency(1))
            .workflow(SCENE, move |ctx, name| self.play(ctx, name))
            .workflow(REPORT, |ctx, run: ScheduledRun<String>| async move {
                ctx.call(SLOW, ()).await?;
                Ok(format!("{} until {}", run.input, run.interval_end))
            })
            .activity(ECHO, |_, text| Ok(text))
            .activity(SLOW, move |attempt, ()| self.keep_key(attempt))
            .activity(FLAKY, move |attempt, ()| match self.is_old {
                true => Err(Failure::new("busy").with_code("503").retry_after(HOUR)),
                false => Ok(format!("attempt {}", attempt.number())),
            })
            .job(EXPORT, Job::submit(|attempt, ()| Ok(attempt.token())))
            .activity(LATE, |attempt, ()| {
                Ok(attempt.sleep(HOUR).map_or("late", |()| "never").into())
            })
            .activity(HUNG, move |attempt, ()| {
                if self.is_old {
                    attempt.sleep_shielded(HOUR);
                }
                Ok("returned".into())
            })
            .job(STOPPABLE, Job::submit(|_, ()| Ok(7)).on_stop(|_, _| Ok(())));
        oozie
            .register(Dags::new(Workspace::new(work)).register(self.alerts(work).register(builder)))
    }

    pub(crate) fn alerts(self, work: &Path) -> Alerts {
        Alerts::new(Workspace::new(work)).subscribe(move |_| match self.is_old {
            true => Err(Failure::new("the pager is down").retry_after(HOUR)),
            false => Ok(()),
        })
    }

    fn linger(self, attempt: &Attempt) -> Result<(), Failure> {
        if self.is_old { attempt.sleep(HOUR) } else { Ok(()) }
    }

    /// Leaves its idempotency key as progress, for the next attempt to compare with its own.
    fn keep_key(self, attempt: &Attempt) -> Result<String, Failure> {
        let (key, earlier) = (attempt.idempotency_key(), attempt.progress::<String>()?);
        attempt.report_progress(&key)?;
        self.linger(attempt)?;
        Ok(earlier.map_or("first", |it| if it == key { "same key" } else { "other key" }).into())
    }

    async fn play(self, ctx: Context, name: String) -> Result<String, Failure> {
        match &*name {
            "done" => ctx.call(ECHO, "done".into()).await,
            "failed" => Err(Failure::permanent("declined").with_code("402")),
            "in flight" => ctx.call(SLOW, ()).policy(every_setting()).await,
            "interrupted" => {
                ctx.call(SLOW, ()).policy(Policy::new().on_interrupt(OnInterrupt::Stall)).await
            }
            "retry" => ctx.call(FLAKY, ()).await,
            "timer" => {
                ctx.sleep(Duration::from_millis(1)).await?;
                ctx.sleep(HOUR).await.map(|()| "woke".into())
            }
            "signal" => Ok(ctx.receive(WORD).await? + " " + &ctx.receive(WORD).await?),
            "sender" => {
                ctx.signal("signalled by a run", WORD, "from afar".into()).await?;
                ctx.receive(WORD).await
            }
            "update" => {
                let total = ctx.state(0);
                let add = |total: &mut u32, more| {
                    *total += more;
                    *total
                };
                total.on_update(ADD, |_, _| Ok(()), add);
                total.until(|total| *total >= 10).await?;
                Ok(total.get().to_string())
            }
            "parent" => {
                let first = ctx.child(SCENE, "done".into()).await?;
                let second = ctx.child(SCENE, "timer".into()).label("of", "parent");
                Ok(first + " " + &second.timeout(900 * YEAR).await?)
            }
            "continued" => ctx.continue_as_new(SCENE, "signal".into()).await,
            "job" => ctx.call(EXPORT, ()).await,
            "cancelling" => match ctx.sleep(900 * YEAR).await {
                Err(cancelled) => ctx.shielded().call(SLOW, ()).await.and(Err(cancelled)),
                Ok(()) => Ok("never cancelled".into()),
            },
            "cancelling a child" => ctx.child(SCENE, "cancelling".into()).id("its child").await,
            "stalled" => {
                let echoed = ctx.call(ECHO, "mended".into()).await;
                assert!(!self.is_old, "a bug of the old build");
                echoed
            }
            // Replay compares a call's input, so other random numbers would stall it.
            "recorded" => {
                let drawn = format!("{} {} {}", ctx.random(), ctx.uuid(), ctx.now());
                ctx.call(ECHO, drawn).await?;
                let was_old = ctx.side_effect("was old", || self.is_old).await;
                let is_patched = ctx.patched("patch");
                Ok(format!("{was_old} {is_patched} {}", ctx.receive(WORD).await?))
            }
            "late" => ctx.call(LATE, ()).timeout(MOMENT).retry(Retry::never()).await,
            "hung" => {
                let retry = Retry::forever().first_delay(MOMENT / 100).factor(1.0);
                ctx.call(HUNG, ()).timeout(MOMENT / 10).retry(retry).await
            }
            "stopped" => ctx.call(STOPPABLE, ()).timeout(MOMENT).retry(Retry::never()).await,
            "dropped" => {
                musher::select(ctx.call(LATE, ()), ctx.sleep(MOMENT)).await;
                ctx.sleep(MOMENT).await.map(|()| "went on".into())
            }
            "large" => {
                let numbers =
                    |count: u32| (0..count).map(|it| format!("{it} ")).collect::<String>();
                let first = ctx.call(ECHO, numbers(10_000)).await?;
                if self.is_old && !ctx.is_replaying() {
                    std::thread::sleep(MOMENT);
                }
                let grown = ctx.call(ECHO, first + &numbers(1000)).await?;
                Ok(format!("{} {}", grown.len(), ctx.receive(WORD).await?))
            }
            "streamed" => {
                let refuse = async |_, _, more| Err(TOO_MUCH.with(more));
                ctx.state(()).on_async_update(ADD, |(), _| Ok(()), refuse);
                ctx.emit(WORDS, &"before".into());
                let word = ctx.receive(WORD).await?;
                ctx.emit(WORDS, &word);
                Ok(word)
            }
            _ => Err(Failure::permanent(format!("there is no scene `{name}`"))),
        }
    }
}

/// No two values are equal, so that no two fields can change places unseen.
fn every_setting() -> Policy {
    let retry = Retry::attempts(7).first_delay(HOUR).factor(1.5).max_delay(2 * HOUR);
    Policy::new()
        .retry(retry.jitter(0.25).except("402"))
        .timeout(901 * YEAR)
        .total_timeout(902 * YEAR)
        .queue_timeout(903 * YEAR)
        .heartbeat_timeout(904 * YEAR)
        .on_interrupt(OnInterrupt::Repeat)
        .on_cancel(OnCancel::Wait)
        .queue("limited")
        .queue_key("customer")
        .priority(-3)
}

/// Stores each value backwards.
pub(crate) struct Mirror;

type Coded = Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>>;

impl Codec for Mirror {
    fn encode(&self, json: &[u8]) -> Coded {
        Ok(json.iter().rev().copied().collect())
    }

    fn decode(&self, stored: &[u8]) -> Coded {
        self.encode(stored)
    }
}
