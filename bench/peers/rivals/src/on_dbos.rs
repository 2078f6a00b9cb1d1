//! The `dbos` crate, which runs on PostgreSQL alone.

use dbos::{Config, DBOS, Error, WorkflowRef};

use crate::{Order, Rival, Value};

struct Workflows {
    _engine: DBOS,
    chain: WorkflowRef<(u64, u64), u64>,
    order: WorkflowRef<(Order, u64), Order>,
}

async fn chain<T: Value>((mut value, steps): (T, u64)) -> Result<T, Error> {
    for _ in 0..steps {
        let change = move || std::future::ready(Ok::<T, Error>(value.clone().changed()));
        value = dbos::step("change", change).await?;
    }
    Ok(value)
}

pub async fn open(url: &str) -> impl Rival {
    let engine = DBOS::new(Config { app_version: Some("1".into()), ..Config::new("bench", url) });
    let order = engine.register_workflow("order", chain::<Order>).unwrap();
    let chain = engine.register_workflow("chain", chain::<u64>).unwrap();
    engine.launch().await.unwrap();
    Workflows { _engine: engine, chain, order }
}

impl Rival for Workflows {
    async fn chain(&self, number: u64, steps: u64) {
        assert_eq!(self.chain.run((number, steps)).await.unwrap(), number + steps);
    }

    async fn order(&self, order: Order, steps: u64) {
        assert_eq!(self.order.run((order, steps)).await.unwrap().count(), steps);
    }

    async fn park(&self) {
        panic!("the comparison parks no runs on PostgreSQL");
    }
}
