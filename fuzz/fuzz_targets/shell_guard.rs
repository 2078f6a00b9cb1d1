//! The parser that keeps values from outside from being run by a shell.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| musher_flows::fuzz_shell_guard(text));
