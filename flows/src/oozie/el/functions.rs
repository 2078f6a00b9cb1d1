//! The functions and constants that need no job.

use regex::Regex;

use super::Value;
use crate::closest;
use crate::oozie::properties;

/// Every function, under the number of arguments that it takes.
const FUNCTIONS: [&str; 4] = [
    "timestamp wf:id wf:name wf:appPath wf:user wf:group wf:run wf:lastErrorNode \
     coord:nominalTime coord:actualTime coord:tzOffset coord:user coord:name coord:actionId",
    "trim urlEncode toJsonStr toPropertiesStr toConfigurationStr wf:conf wf:callback \
     wf:errorMessage wf:errorCode wf:actionData wf:transition wf:actionExternalId \
     wf:actionExternalStatus wf:actionTrackerUri fs:exists fs:isDir fs:fileSize fs:blockSize \
     fs:dirSize hadoop:counters hcat:exists bundle:conf coord:conf coord:minutes coord:hours \
     coord:days coord:months coord:endOfDays coord:endOfWeeks coord:endOfMonths coord:current \
     coord:latest coord:absolute coord:daysInMonth coord:hoursInDay coord:dataIn coord:dataOut \
     coord:databaseIn coord:databaseOut coord:tableIn coord:tableOut coord:dataOutPartitions",
    "concat firstNotNull hadoop:conf coord:formatTime coord:dateTzOffset coord:epochTime \
     coord:offset coord:future coord:dataInPartitionFilter coord:dataInPartitionMin \
     coord:dataInPartitionMax coord:dataInPartitions coord:dataOutPartitionValue",
    "replaceAll appendAll coord:dateOffset",
];

pub(super) fn check(function: &str, given: usize) -> Result<(), String> {
    match FUNCTIONS.iter().position(|names| names.split(' ').any(|name| name == function)) {
        Some(taken) if taken == given => Ok(()),
        Some(taken) => Err(format!("`{function}` takes {taken} argument(s) and is given {given}")),
        None => {
            let near = closest(function, FUNCTIONS.iter().flat_map(|names| names.split(' ')));
            let hint = near.map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default();
            Err(format!("there is no function `{function}`{hint}"))
        }
    }
}

pub(crate) fn is_for_coordinators(function: &str) -> bool {
    function.starts_with("coord:") || function.starts_with("bundle:")
}

pub(crate) fn is_for_hcatalog(function: &str) -> bool {
    ["Partition", ":database", ":table"].iter().any(|it| function.contains(it))
}

pub(crate) fn constant(name: &str) -> Option<Value> {
    if let Some(power) = ["KB", "MB", "GB", "TB", "PB"].iter().position(|unit| *unit == name) {
        return Some(Value::Integer(1024 << (10 * power)));
    }
    let text = match name {
        "RECORDS" => "org.apache.hadoop.mapred.Task$Counter",
        "MAP_IN" => "MAP_INPUT_RECORDS",
        "MAP_OUT" => "MAP_OUTPUT_RECORDS",
        "REDUCE_IN" => "REDUCE_INPUT_RECORDS",
        "REDUCE_OUT" => "REDUCE_OUTPUT_RECORDS",
        "GROUPS" => "REDUCE_INPUT_GROUPS",
        _ => return None,
    };
    Some(Value::Text(text.into()))
}

/// Gives `None` for a function that is the job's to answer.
pub(super) fn call(function: &str, arguments: &[Value]) -> Result<Option<Value>, String> {
    let text = |number: usize| arguments.get(number).map(Value::to_string).unwrap_or_default();
    let pattern = |number| Regex::new(&text(number)).map_err(|cause| cause.to_string());
    Ok(Some(Value::Text(match (function, arguments) {
        ("firstNotNull", [Value::Null, value] | [value, _]) => return Ok(Some(value.clone())),
        ("concat", _) => text(0) + &text(1),
        ("trim", _) => text(0).trim().into(),
        ("urlEncode", _) => form_urlencoded::byte_serialize(text(0).as_bytes()).collect(),
        ("replaceAll", _) => pattern(1)?.replace_all(&text(0), replacement(&text(2))).into(),
        ("appendAll", _) => {
            let whole = text(0);
            let mut pieces: Vec<_> = pattern(2)?.split(&whole).collect();
            // Java's `split` drops empty pieces from the end.
            while !whole.is_empty() && pieces.pop_if(|piece| piece.is_empty()).is_some() {}
            let pieces: Vec<_> = pieces.iter().map(|it| format!("{it}{}", text(1))).collect();
            pieces.join(&text(2))
        }
        ("toJsonStr", [map]) => serde_json::json!(map.properties()?).to_string(),
        ("toPropertiesStr", [map]) => properties::to_text(&map.properties()?),
        ("toConfigurationStr", [map]) => properties::to_xml(&map.properties()?),
        _ => return Ok(None),
    })))
}

/// Says in one line what is wrong with a pattern.
pub(crate) fn check_pattern(text: &str) -> Result<(), String> {
    Regex::new(text).map(drop).map_err(|cause| {
        let cause = cause.to_string();
        let reason = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("the pattern `{text}` cannot be used: {reason}")
    })
}

/// Rewrites Java's `$1` and `\$` as the regex crate's `${1}` and `$$`.
fn replacement(java: &str) -> String {
    let (mut rewritten, mut rest) = (String::new(), java.chars().peekable());
    while let Some(character) = rest.next() {
        if character == '\\' {
            rewritten.extend(rest.next().map(|it| it.to_string().replace('$', "$$")));
        } else if let Some(group) = rest.next_if(|it| character == '$' && it.is_ascii_digit()) {
            rewritten.push_str(&format!("${{{group}}}"));
        } else {
            rewritten.push(character);
        }
    }
    rewritten
}
