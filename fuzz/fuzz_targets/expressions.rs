//! Oozie's expression language.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| musher_flows::fuzz_expressions(text));
