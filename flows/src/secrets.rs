//! Finding passwords, and masking them in what is printed.

mod origin;
mod vault;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use musher::History;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::origin::{ENGINE_SECRETS, IN_URLS, in_ascii};
pub(crate) use self::vault::{Vault, has_reference, mask_failure, reveal, reveal_in};

pub(crate) const MASK: &str = "****";
/// A shorter secret is masked only where it stands alone, or it would blot parts of other words.
pub(crate) const DISTINCTIVE_BYTES: usize = 5;

/// A name that holds a password. One that goes on to say `file` or the like holds only its place.
const NAME: &str = r"[\w.-]*(?:passw(?:or)?d(?:[._-]?(?:\d+|db|prod|dev|test))?|pwd|passphrase|secrets?|token|(?:secret|access|api)[._-]?key|(?:[._-]|\b)pass|(?-i:Pass))";
const WORD: &str = r#"(?:"([^"\n]*)"|'([^'\n]*)'|([^\s;&<"']+))"#;

static SECRET_NAME: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(&format!("^{NAME}$")));

/// The ways in which text gives a password away. Whichever group matches is the password.
///
/// What they find is in the recorded calls of Oozie jobs, so a change here would stall open jobs.
static GIVEAWAYS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        format!(r#"{NAME}["']?[ \t]*[=:][ \t]*{WORD}"#),
        format!(r"(?:^|[\s>])--?{NAME}[ \t]+{WORD}"),
        // No shell reads Sqoop's `<command>`, so there a password goes on past `;` and `&`.
        format!(r#"(?:^|[\s>])--?{NAME}(?:[ \t]+|=)([^\s<"']+)"#),
        format!(r">\s*--?{NAME}\s*</\w+>\s*<\w+>([^<]*)<"),
        format!(r"<{NAME}>([^<]*)</"),
        format!(r"<name>\s*{NAME}\s*</name>\s*<value>([^<]*)<"),
        r"://[^\s/:@]*:([^\s/@]+)@".into(),
        r"jdbc:oracle:\w+:[^\s/@]+/([^\s@]+)@".into(),
    ];
    patterns.iter().filter_map(|it| pattern(it)).collect()
});

/// Options that hold a password only for these programs.
static COMMANDS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        format!(r"\b(?:mysql|mariadb)[^\n;|]*? (?-i:-p){WORD}"),
        format!(r"\bsshpass +(?-i:-p) *{WORD}"),
        r#"\bcurl\b[^\n;|]*? (?:-u *|--user[ =])["']?[^\s:]*:([^\s"']+)"#.into(),
    ];
    patterns.iter().filter_map(|it| pattern(it)).collect()
});

/// Word boundaries are ASCII, since Unicode ones would keep the search off its fast path.
fn pattern(text: &str) -> Option<Regex> {
    let ascii = text.replace(r"\b", r"(?-u:\b)").replace(r"\w.-", "a-z0-9_.-");
    Regex::new(&format!("(?i){}", ascii.replace(r"\w", "[a-z0-9_]"))).ok()
}

/// Passwords to keep out of sight. It is stored as a list of them.
///
/// They are known by what stands beside them: a name such as `db.password` or `apiToken`, an
/// option such as `--password`, or the user part of a URL. Once known, they are masked anywhere.
///
/// ```
/// let secrets = musher_flows::Secrets::found_in("sqoop --password tiger");
/// assert_eq!(secrets.mask("scott/tiger was refused"), "scott/**** was refused");
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// The passwords that a text gives away.
    pub fn found_in(text: &str) -> Self {
        let mut secrets = Self::default();
        secrets.search(text);
        secrets
    }

    /// The passwords anywhere in a run's history. Mask with these whatever you show of that run.
    pub fn of_history(history: &History) -> Self {
        let mut secrets = Self::default();
        for event in history.events().iter().filter_map(|it| serde_json::to_value(it).ok()) {
            secrets.search_json(&event);
        }
        secrets
    }

    /// Adds a value that is known to be a password. A reference such as `${name}` is not one.
    pub(crate) fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        let is_reference = ["${", "{{"].iter().any(|opener| secret.starts_with(opener));
        // As in `"secrets":[`. An empty text counts too.
        let is_punctuation = secret.chars().all(|it| "[]{},".contains(it));
        if !is_reference && !is_punctuation && !["true", "false", MASK].contains(&secret) {
            self.0.insert(secret.into());
        }
    }

    /// Adds all of another's.
    pub(crate) fn include(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Adds the passwords that a text gives away.
    pub(crate) fn search(&mut self, text: &str) {
        self.search_for(&GIVEAWAYS, text);
    }

    /// Adds the passwords that a text hands to well-known programs, as in `mysql -ptiger`.
    pub(crate) fn search_commands(&mut self, text: &str) {
        self.search_for(&COMMANDS, text);
    }

    fn search_for(&mut self, patterns: &[Regex], text: &str) {
        for found in patterns.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            found.iter().skip(1).flatten().for_each(|secret| self.add(secret.as_str()));
        }
    }

    /// Adds the value of a property or variable if its name marks it, or else what it gives away.
    pub(crate) fn search_property(&mut self, name: &str, value: &str) {
        if is_secret_name(name) { self.add(value) } else { self.search(value) }
    }

    /// Adds the passwords on a command line.
    pub(crate) fn search_arguments<'a>(&mut self, arguments: impl IntoIterator<Item = &'a str>) {
        let mut previous = "";
        for argument in arguments {
            if previous.starts_with('-') && is_secret_name(previous) {
                self.add(argument);
            }
            match argument.split_once('=') {
                Some((name, value)) if is_secret_name(name) => self.add(value),
                _ => self.search(argument),
            }
            previous = argument;
        }
    }

    /// Adds the passwords in a JSON value.
    pub(crate) fn search_json(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                self.search(text);
                self.search_commands(text);
            }
            Value::Array(items) => {
                self.search_arguments(items.iter().filter_map(Value::as_str));
                items.iter().filter(|it| !it.is_string()).for_each(|it| self.search_json(it));
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    let values =
                        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    if is_secret_name(name) {
                        values.iter().filter_map(Value::as_str).for_each(|it| self.add(it));
                    }
                    self.search_json(value);
                }
            }
            _ => {}
        }
    }

    /// The text, with `****` for each of these passwords and for any that it gives away itself.
    pub fn mask(&self, text: &str) -> String {
        let mut places = self.places(text.as_bytes());
        places.extend(Self::found_in(text).places(text.as_bytes()));
        places.sort_by_key(|place| place.start);
        let (mut masked, mut copied) = (String::new(), 0);
        for place in places {
            if place.start >= copied {
                masked.extend([&text[copied..place.start], MASK]);
            }
            copied = copied.max(place.end);
        }
        masked + &text[copied..]
    }

    /// [Masks](Self::mask) every string in a JSON value, with the passwords that it gives away.
    pub fn mask_json(&self, value: &mut Value) {
        let mut all = self.clone();
        all.search_json(value);
        let mut unmasked = vec![value];
        while let Some(value) = unmasked.pop() {
            match value {
                Value::String(text) => *text = all.mask(text),
                Value::Array(items) => unmasked.extend(items),
                Value::Object(fields) => unmasked.extend(fields.values_mut()),
                _ => {}
            }
        }
    }

    /// Overwrites each password with as many stars, so that offsets stay as they are.
    pub(crate) fn blot(&self, bytes: &mut [u8]) {
        self.places(bytes).into_iter().for_each(|place| bytes[place].fill(b'*'));
    }

    pub(crate) fn are_in(&self, bytes: &[u8]) -> bool {
        !self.places(bytes).is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(crate) fn longest_bytes(&self) -> usize {
        self.0.iter().map(String::len).max().unwrap_or(0)
    }

    fn places(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let is_word = |at: Option<usize>| {
            at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric)
        };
        let stands_alone = |place: &Range<usize>| {
            !is_word(place.start.checked_sub(1)) && !is_word(Some(place.end))
        };
        let places_of = |secret: &String| {
            let starts = memchr::memmem::find_iter(bytes, secret.as_bytes());
            starts.map(|start| start..start + secret.len()).collect::<Vec<_>>()
        };
        let places = self.0.iter().filter(|secret| !secret.is_empty()).flat_map(places_of);
        places.filter(|place| place.len() >= DISTINCTIVE_BYTES || stands_alone(place)).collect()
    }
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAME.as_ref().is_some_and(|pattern| pattern.is_match(name))
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secrets({})", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_writing_a_password_is_masked() {
        for text in [
            "db.password=tiger",
            "dbPass = 'tiger'",
            "export API_TOKEN=\"tiger\"",
            "jdbc:hive2://host/db;user=scott;password=tiger;ssl=true",
            "sqoop import --password tiger --table t",
            "<arg>--password</arg>\n  <arg>tiger</arg>",
            "<password> tiger </password>",
            "<name>fs.s3a.secret.key</name><value>tiger</value>",
            "https://scott:tiger@host/repo.git",
            "jdbc:oracle:thin:scott/tiger@host",
        ] {
            assert_eq!(Secrets::default().mask(text), text.replace("tiger", MASK));
        }
    }

    #[test]
    fn the_passwords_of_well_known_programs_are_found() {
        for text in [
            "/usr/bin/mysqldump -P 3306 -u scott -ptiger sales",
            "sshpass -p tiger ssh -p 22 host",
            "curl -s -u scott:tiger https://host:8443/",
        ] {
            let mut secrets = Secrets::default();
            secrets.search_commands(text);
            assert_eq!(secrets.iter().collect::<Vec<_>>(), ["tiger"], "{text}");
        }
    }

    #[test]
    fn places_and_references_are_not_passwords() {
        for text in ["--password-file /etc/key", "password=${secret}", "bypass=cache", "-p 22"] {
            assert_eq!(Secrets::default().mask(text), text);
        }
    }

    #[test]
    fn an_option_is_masked_to_the_end_of_its_word() {
        let secrets = Secrets::found_in("import --password Xy;zQ9&wk --table t");
        assert_eq!(secrets.mask("p is Xy;zQ9&wk"), "p is ****");
    }

    #[test]
    fn the_brackets_of_json_are_not_passwords() {
        let text = r#"{"secrets":["****"],"children":[{}]}"#;
        assert_eq!(Secrets::default().mask(text), text);
    }

    #[test]
    fn a_short_password_leaves_other_words_whole() {
        assert_eq!(Secrets::found_in("pwd=a").mask("a banana"), "**** banana");
    }

    #[test]
    fn json_is_masked_by_what_any_part_of_it_gives_away() {
        let json = |a, b| serde_json::json!({"args": ["--password", a], "pwd": b, "log": [a, b]});
        let mut value = json("two words", "tiger");
        Secrets::default().mask_json(&mut value);
        assert_eq!(value, json(MASK, MASK));
    }
}
