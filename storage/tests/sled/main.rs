//! What the sled store promises beyond the conformance suite.

mod backups;
mod damage;
mod folder;
mod model;
#[cfg(unix)]
mod modes;
mod space;
mod traffic;

/// How many seeds to try: `usual`, unless `MUSHER_SEEDS` asks for more.
fn seeds(usual: u64) -> u64 {
    std::env::var("MUSHER_SEEDS").map_or(usual, |count| count.parse().unwrap())
}
