//! Values like those of a real service.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

/// About the size of one item's JSON.
const ITEM_BYTES: usize = 119;

const WORDS: [&str; 16] = [
    "steel", "cotton", "garden", "portable", "blue", "kitchen", "oak", "wireless", "lamp", "chair",
    "bottle", "cable", "shelf", "jacket", "kettle", "notebook",
];

/// A struct of text, integers, floats and options, of any size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    id: u64,
    steps: u64,
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Item {
    sku: String,
    name: String,
    quantity: u64,
    price: f64,
    discount: Option<u8>,
    in_stock: bool,
}

impl Order {
    /// The order with this number, whose JSON is about this long.
    pub fn new(id: u64, bytes: usize) -> Self {
        let mut rng = Rng::with_seed(id);
        let items = (0..bytes.div_ceil(ITEM_BYTES)).map(|_| Item {
            sku: format!("SKU-{:08X}", rng.u32(..)),
            name: [(); 4].map(|()| WORDS[rng.usize(..WORDS.len())]).join(" "),
            quantity: rng.u64(1..100),
            price: f64::from(rng.u32(100..100_000)) / 100.0,
            discount: rng.bool().then(|| rng.u8(..50)),
            in_stock: rng.bool(),
        });
        Self { id, steps: 0, items: items.collect() }
    }

    /// Changes every item, so that it has no stretch of bytes in common with what it was.
    #[must_use]
    pub fn changed(mut self) -> Self {
        self.steps += 1;
        self.items.iter_mut().for_each(|item| item.quantity += 1);
        self
    }

    /// Whether it is the order with this number and size, after this many changes.
    pub fn is(&self, id: u64, bytes: usize, steps: u64) -> bool {
        (self.id, self.steps, self.items.len()) == (id, steps, bytes.div_ceil(ITEM_BYTES))
            && self.items.iter().all(|item| item.quantity > steps)
    }
}

/// Random words, which compress about as well as prose.
pub fn text(seed: u64, bytes: usize) -> String {
    let (mut rng, mut text) = (Rng::with_seed(seed), String::with_capacity(bytes + 10));
    while text.len() < bytes {
        let vocabulary = 1 << rng.u8(3..16);
        let mut word = Rng::with_seed(rng.u64(..vocabulary));
        text.extend((0..word.u8(2..9)).map(|_| word.lowercase()).chain([' ']));
    }
    text
}
