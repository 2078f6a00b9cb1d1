//! Keeping the environment's secrets out of what is stored, without losing them.
//!
//! Where a value must be stored, each secret in it is *concealed*: a reference to its variable
//! takes its place, between two characters that Unicode sets aside for a program's own use. An
//! empty reference stands for the first of those characters, so no text can pose as a reference.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use musher::{Data, Failure};
use serde_json::Value;

use super::origin::{ENGINE_SECRETS, spellings};
use super::{MASK, Secrets};

const OPEN: &str = "\u{fdd1}";
const CLOSE: &str = "\u{fdd2}";

/// The secrets of the engine's environment. A default one has none, and may be used in workflow
/// code.
#[derive(Default)]
pub(crate) struct Vault {
    /// The texts, by their labels.
    spellings: BTreeMap<String, String>,
}

impl Vault {
    pub(crate) fn of_environment() -> Self {
        Self::of_environment_with(&Secrets::default())
    }

    /// Counts too any variable whose value is one of these, as `$X` is in `--password $X`.
    pub(crate) fn of_environment_with(known: &Secrets) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let all = variables.flat_map(|(name, it)| spellings(&name, &it, known.0.contains(&it)));
        Self { spellings: all.collect() }
    }

    /// Without the engine's own credentials, for a program to hold.
    pub(crate) fn for_programs(mut self) -> Self {
        self.spellings.retain(|label, _| !is_engines(label));
        self
    }

    /// All of them, to mask.
    pub(crate) fn secrets(&self) -> Secrets {
        Secrets(self.spellings.values().cloned().collect())
    }

    /// Each text that is concealed, with what takes its place. The engine's own credentials are
    /// masked for good.
    pub(crate) fn stand_ins(&self) -> BTreeMap<&str, String> {
        // Of two labels for one text, the shorter comes first, and is the one left standing.
        let all = self.spellings.iter().rev().map(|(label, text)| {
            (text.as_str(), if is_engines(label) { MASK.into() } else { reference(label) })
        });
        all.chain([(OPEN, reference(""))]).collect()
    }

    /// Each reference, with the text that it stands for.
    pub(crate) fn references(&self) -> BTreeMap<String, &str> {
        let all = self.spellings.iter().map(|(label, text)| (reference(label), text.as_str()));
        all.chain([(reference(""), OPEN)]).collect()
    }

    /// Without those that a value could hold by chance: any that is in the text that it is made
    /// from, and any mere word or number, such as `postgres`, whose variable that does not name.
    pub(crate) fn without_coincidences(mut self, source: &str) -> Self {
        let names = source.to_uppercase();
        self.spellings.retain(|label, text| {
            let is_ordinary = text.bytes().all(|it| it.is_ascii_lowercase())
                || text.bytes().all(|it| it.is_ascii_digit());
            let name = variable(label).to_uppercase();
            let name = name.trim_start_matches("AIRFLOW_VAR_").trim_start_matches("AIRFLOW_CONN_");
            !source.contains(&*text) && (!is_ordinary || names.contains(name))
        });
        self
    }

    /// The name of a variable whose secret is in a value.
    pub(crate) fn first_in(&self, value: &Value) -> Option<&str> {
        let value = value.to_string();
        let found = self.spellings.iter().find(|(_, text)| value.contains(*text));
        found.map(|(label, _)| variable(label))
    }

    /// Puts a reference in the place of each secret.
    pub(crate) fn conceal(&self, text: &str) -> String {
        replace_all(text, &self.stand_ins())
    }

    /// [Conceals](Self::conceal) every text in a value.
    pub(crate) fn conceal_in(&self, value: Value) -> Result<Value, Failure> {
        let stand_ins = self.stand_ins();
        change_texts(value, &|text| Ok(replace_all(text, &stand_ins)))
    }
}

/// Undoes [concealing](Vault::conceal), with the environment as it now is.
pub(crate) fn reveal(text: &str) -> Result<String, Failure> {
    let mut pieces = text.split(OPEN);
    let mut revealed = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(CLOSE) {
            Some(("", rest)) => revealed.extend([OPEN, rest]),
            Some((label, rest)) => revealed.extend([&look_up(label)?, rest]),
            None => revealed.extend([OPEN, piece]),
        }
    }
    Ok(revealed)
}

/// Whether [revealing](reveal) could change a text.
pub(crate) fn has_reference(text: &str) -> bool {
    text.contains(OPEN)
}

/// [Reveals](reveal) every text in a value.
pub(crate) fn reveal_in<T: Data>(value: T) -> Result<T, Failure> {
    if !has_reference(&serde_json::to_string(&value)?) {
        return Ok(value);
    }
    Ok(serde_json::from_value(change_texts(serde_json::to_value(value)?, &reveal)?)?)
}

/// The failure, with the environment's secrets masked in its message.
pub(crate) fn mask_failure(failure: Failure) -> Failure {
    let secrets = Vault::of_environment().secrets();
    if !secrets.are_in(failure.message().as_bytes()) {
        return failure;
    }
    let message = secrets.mask(failure.message());
    let masked =
        if failure.is_permanent() { Failure::permanent(message) } else { Failure::new(message) };
    failure.code().into_iter().fold(masked, Failure::with_code)
}

fn look_up(label: &str) -> Result<String, Failure> {
    let name = variable(label);
    let value = std::env::vars_os().find(|(it, _)| it == name && !is_engines(label));
    let all = value.map(|(_, value)| spellings(name, &value.to_string_lossy(), true));
    let found = all.into_iter().flatten().find(|(it, _)| it == label);
    found.map(|(_, text)| text).ok_or_else(|| {
        Failure::new(format!(
            "a value holds a secret from `{name}`, which the engine's environment no longer has; \
             set it again"
        ))
    })
}

fn reference(label: &str) -> String {
    format!("{OPEN}{label}{CLOSE}")
}

fn variable(label: &str) -> &str {
    label.split('/').next().unwrap_or(label)
}

fn is_engines(label: &str) -> bool {
    ENGINE_SECRETS.contains(&variable(label))
}

/// Replaces from left to right, and the longest text first where several begin together.
fn replace_all(text: &str, replacements: &BTreeMap<&str, String>) -> String {
    let mut places = Vec::new();
    for (old, new) in replacements {
        places.extend(text.match_indices(old).map(|(at, _)| (at, Reverse(old.len()), new)));
    }
    places.sort();
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, Reverse(length), new) in places {
        if at >= copied {
            replaced.extend([&text[copied..at], new]);
            copied = at + length;
        }
    }
    replaced + &text[copied..]
}

fn change_texts(
    value: Value,
    change: &impl Fn(&str) -> Result<String, Failure>,
) -> Result<Value, Failure> {
    match value {
        Value::String(text) => change(&text).map(Value::from),
        Value::Array(items) => items.into_iter().map(|it| change_texts(it, change)).collect(),
        Value::Object(members) => {
            let member = |(name, it): (String, _)| Ok((change(&name)?, change_texts(it, change)?));
            members.into_iter().map(member).collect::<Result<_, _>>().map(Value::Object)
        }
        other => Ok(other),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_concealed_value_comes_back_whole_and_no_text_poses_as_a_reference() {
        let path = std::env::var("PATH").unwrap();
        let vault = Vault::of_environment_with(&Secrets([path.clone()].into()));
        let value = json!({&path: [format!("Bearer {path}!"), reference("PATH"), OPEN, CLOSE, 1]});
        let concealed = vault.conceal_in(value.clone()).unwrap();
        assert!(!concealed.to_string().contains(&path));
        assert_eq!(reveal_in(concealed).unwrap(), value);
    }

    #[test]
    fn an_ordinary_word_counts_only_where_its_variable_is_named() {
        let spellings = [("AIRFLOW_VAR_PW", "postgres"), ("TOKEN", "x9-Tq")];
        let vault = || Vault { spellings: spellings.map(|(a, b)| (a.into(), b.into())).into() };
        let left = |source| Vec::from_iter(vault().without_coincidences(source).secrets().0);
        assert_eq!(left("{{ ds }}"), ["x9-Tq"]);
        assert_eq!(left("{{ var.value.pw }} x9-Tq"), ["postgres"]);
    }

    #[test]
    fn a_reference_to_a_variable_that_is_gone_names_it() {
        let failure = reveal(&reference("NO_SUCH_PASSWORD/url")).unwrap_err();
        assert!(failure.message().contains("`NO_SUCH_PASSWORD`"));
    }
}
