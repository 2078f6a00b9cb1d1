//! memable, on redb. A workflow returns nothing, so it checks its own result.

use memable::{Context, Engine, EngineError, WorkflowState};

use crate::{HOUR, Order, Rival, Value};

async fn chain<T: Value>(ctx: Context) -> Result<(), EngineError> {
    let (mut value, steps): (T, u64) = ctx.input()?.unwrap();
    let expected = value.count() + steps;
    for step in 0..steps {
        let change = async move || Ok(value.clone().changed());
        value = ctx.step(&step.to_string()).run(change).await?;
    }
    assert_eq!(value.count(), expected);
    Ok(())
}

async fn sleeper(ctx: Context) -> Result<(), EngineError> {
    ctx.timer("nap", HOUR)
}

pub async fn open(folder: &str) -> impl Rival {
    let mut engine = Engine::builder().open(format!("{folder}/store.redb")).unwrap().build();
    engine.register("chain", chain::<u64>);
    engine.register("order", chain::<Order>);
    engine.register("sleeper", sleeper);
    engine.start().await.unwrap();
    engine
}

impl Rival for Engine {
    async fn chain(&self, number: u64, steps: u64) {
        let run = self.invoke("chain").input((number, steps)).await.unwrap();
        assert_eq!(run.wait().await, WorkflowState::Completed(None));
    }

    async fn order(&self, order: Order, steps: u64) {
        let run = self.invoke("order").input((order, steps)).await.unwrap();
        assert_eq!(run.wait().await, WorkflowState::Completed(None));
    }

    async fn park(&self) {
        let state = self.invoke("sleeper").await.unwrap().wait().await;
        assert!(matches!(state, WorkflowState::Suspended { .. }), "{state:?}");
    }
}
