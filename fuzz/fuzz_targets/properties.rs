//! Java's properties files.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| musher_flows::fuzz_properties(text));
