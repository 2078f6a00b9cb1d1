//! Properties: their two file formats, and references from one to another.

use std::collections::BTreeMap;
use std::path::Path;

use quick_xml::escape::escape;

use super::{Element, configuration, encoding};
use crate::secrets::has_reference;
use crate::{FileLimits, Problem, Report};

const SUBSTITUTIONS_MAX: usize = 20;
const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Names and their values.
pub type Properties = BTreeMap<String, String>;

/// Reads what Oozie's `-config` takes: a Hadoop configuration if the name ends in `.xml`, and
/// otherwise a Java properties file.
pub fn read_properties(path: impl AsRef<Path>) -> Result<Properties, Report> {
    let (path, limits) = (path.as_ref(), FileLimits::default());
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml")) {
        return configuration::read_local(path, &limits, &[]);
    }
    let source = encoding::read_properties(path, &limits)?;
    parse(source.text()).map_err(|line| {
        let problem = Problem::error("properties", r"`\u` is not followed by four hex digits");
        let problem = problem.suggest(r"write a backslash as `\\`");
        source.report(vec![source.place(source.offset_of_line(line), problem)])
    })
}

/// The properties in a `<configuration>`.
pub(super) fn of_element(configuration: &Element) -> Properties {
    configuration.all("property").filter_map(of_property).collect()
}

/// The name and value of a `<property>`. One with an empty value is dropped.
pub(super) fn of_property(property: &Element) -> Option<(String, String)> {
    Some((property.text_of("name")?.into(), property.text_of("value")?.into()))
}

/// Oozie puts a value into an action's XML unescaped if it can stand there, so files have `&amp;`
/// for an ampersand.
pub(super) fn decode_entities(value: &str) -> String {
    match quick_xml::escape::unescape(value) {
        Ok(decoded) if !value.contains('<') && has_reference(&decoded) == has_reference(value) => {
            decoded.into()
        }
        _ => value.into(),
    }
}

pub(super) fn to_xml(properties: &Properties) -> String {
    let lines = properties.iter().map(|(name, value)| {
        let (name, value) = (escape(name), escape(value));
        format!("<property><name>{name}</name><value>{value}</value></property>\n")
    });
    format!("<configuration>\n{}</configuration>\n", lines.collect::<String>())
}

pub(super) fn to_text(properties: &Properties) -> String {
    let escape = |text: &str, is_name: bool| -> String {
        let escaped = text.char_indices().map(|(at, character)| match character {
            '\n' | '\r' | '\t' => character.escape_default().collect(),
            '\x0c' => r"\f".into(),
            ' ' if is_name || at == 0 => r"\ ".into(),
            '\\' | '=' | ':' | '#' | '!' => format!(r"\{character}"),
            _ => character.to_string(),
        });
        escaped.collect()
    };
    let line = |(name, value): (&String, &String)| {
        format!("{}={}\n", escape(name, true), escape(value, false))
    };
    properties.iter().map(line).collect()
}

/// Reads Java's format, or gives the number of a line with a malformed escape.
pub(super) fn parse(text: &str) -> Result<Properties, usize> {
    let mut properties = Properties::new();
    let mut lines = text.lines().map(|line| line.trim_start_matches(BLANKS)).zip(1_usize..);
    while let Some((mut line, number)) = lines.next() {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            whole.push_str(&line[..line.len() - 1]);
            line = lines.next().map_or("", |(line, _)| line);
        }
        whole.push_str(line);
        let mut is_escaped = false;
        let end = whole.find(|character| {
            let separates = !is_escaped && "=: \t\x0c".contains(character);
            is_escaped = !is_escaped && character == '\\';
            separates
        });
        let (name, rest) = whole.split_at(end.unwrap_or(whole.len()));
        let rest = rest.trim_start_matches(BLANKS);
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS);
        properties.insert(unescape(name).ok_or(number)?, unescape(value).ok_or(number)?);
    }
    Ok(properties)
}

/// Works in UTF-16, since a character may be written as two escapes.
fn unescape(text: &str) -> Option<String> {
    let (mut units, mut rest) = (Vec::new(), text.chars());
    while let Some(character) = rest.next() {
        let character = match (character == '\\').then(|| rest.next()).flatten() {
            Some('u') => {
                let (digits, after) = rest.as_str().split_at_checked(4)?;
                units.push(u16::from_str_radix(digits, 16).ok()?);
                rest = after.chars();
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\x0c',
            escaped => escaped.unwrap_or(character),
        };
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Some(String::from_utf16_lossy(&units))
}

/// Replaces each `${name}`, leftmost first, up to the first name that is unknown.
pub(super) fn expand(properties: &Properties, bytes_max: usize) -> Result<Properties, Problem> {
    let (mut expanded, mut bytes) = (Properties::new(), 0);
    for (name, value) in properties {
        let (mut value, mut substitutions) = (value.clone(), 0);
        while let Some(place) = first_reference(&value)
            && let Some(other) = properties.get(&value[place.start + 2..place.end - 1])
        {
            value.replace_range(place, other.trim());
            (substitutions, bytes) = (substitutions + 1, bytes + other.len());
            if substitutions == SUBSTITUTIONS_MAX || bytes > bytes_max {
                let message = format!(
                    "expanding the property `{name}` reaches the limit of {SUBSTITUTIONS_MAX} \
                     substitutions, or of {bytes_max} bytes in all"
                );
                let remedy = "look for a property that refers to itself";
                return Err(Problem::error("E0803", message).suggest(remedy));
            }
        }
        expanded.insert(name.clone(), value.trim().into());
    }
    Ok(expanded)
}

fn first_reference(text: &str) -> Option<std::ops::Range<usize>> {
    text.match_indices("${").find_map(|(start, _)| {
        let end = start + 2 + text[start + 2..].find(['}', '$', ' '])?;
        (end > start + 2 && text[end..].starts_with('}')).then_some(start..end + 1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(pairs: &[(&str, &str)]) -> Properties {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn each_form_of_a_line_is_read_and_written_again() {
        let text = "# no\\\na=0\n ! no\na : 1\nb  x=y\nc=one \\\n   two\nd\\ e=\\u00e9\\t\\\\\nf\n";
        let expected =
            pairs(&[("a", "1"), ("b", "x=y"), ("c", "one two"), ("d e", "é\t\\"), ("f", "")]);
        assert_eq!(parse(text).as_ref(), Ok(&expected));
        assert_eq!(parse(&to_text(&expected)), Ok(expected));
        assert_eq!(parse("a=1\nb=C:\\users"), Err(2));
    }

    #[test]
    fn expansion_stops_at_an_unknown_name_and_refuses_a_loop() {
        let properties = pairs(&[("a", "${b.c}/${x}/${b.c}"), ("b.c", "${d}"), ("d", "1")]);
        assert_eq!(expand(&properties, 100).unwrap()["a"], "1/${x}/${b.c}");
        assert_eq!(expand(&pairs(&[("a", "${a}")]), 100).unwrap_err().code, "E0803");
    }

    #[test]
    fn a_form_feed_is_written_so_that_it_is_read_back() {
        let properties = super::Properties::from([("a\x0cb".into(), "\x0cc".into())]);
        assert_eq!(super::parse(&super::to_text(&properties)), Ok(properties));
    }
}
