//! What steps change: a number, or the order that the comparison gives in `PEER_ORDER`.

use std::sync::LazyLock;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Value: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    fn changed(self) -> Self;

    /// It rises by one with each change.
    fn count(&self) -> u64;
}

impl Value for u64 {
    fn changed(self) -> Self {
        self + 1
    }

    fn count(&self) -> u64 {
        *self
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    id: u64,
    steps: u64,
    items: Vec<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    sku: String,
    name: String,
    quantity: u64,
    price: f64,
    discount: Option<u8>,
    in_stock: bool,
}

impl Order {
    pub fn sample() -> Self {
        static SAMPLE: LazyLock<Order> =
            LazyLock::new(|| serde_json::from_str(&std::env::var("PEER_ORDER").unwrap()).unwrap());
        SAMPLE.clone()
    }
}

impl Value for Order {
    fn changed(mut self) -> Self {
        self.steps += 1;
        self.items.iter_mut().for_each(|item| item.quantity += 1);
        self
    }

    fn count(&self) -> u64 {
        self.steps
    }
}
