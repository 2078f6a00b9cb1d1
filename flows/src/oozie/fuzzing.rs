//! Ways into the parsers, for fuzzers.

use super::{Properties, el, properties};

/// Parses and evaluates a text with expressions.
pub fn fuzz_expressions(text: &str) {
    let scope = Properties::from([("a".into(), "1".into()), ("b".into(), "text".into())]);
    _ = (el::calls(text), el::literal_parts(text), el::evaluate(text, &scope));
}

/// Parses a properties file, which must read the same once it is written again.
pub fn fuzz_properties(text: &str) {
    let Ok(parsed) = properties::parse(text) else { return };
    _ = properties::expand(&parsed, 1 << 16);
    assert_eq!(properties::parse(&properties::to_text(&parsed)), Ok(parsed));
}
