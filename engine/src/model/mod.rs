//! The plain data that every other part speaks in, and that the log stores.

pub(crate) mod canonical;
pub(crate) mod envelope;
pub(crate) mod event;
pub(crate) mod failure;
pub(crate) mod json;
pub(crate) mod names;
pub(crate) mod payload;
pub(crate) mod policy;
pub(crate) mod request_keys;
pub(crate) mod retry;
pub(crate) mod seed;
pub(crate) mod stall;
pub(crate) mod start;
pub(crate) mod uptime;
