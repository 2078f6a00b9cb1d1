//! Which parts of the engine's environment are secrets.
//!
//! `$NAME`, Airflow's variables and its connections all come from there. A secret is known by the
//! variable that it came from, so it is found whatever a task goes on to call it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::Secrets;

/// These hold the engine's own credentials, so a program gets them only if they are passed on.
pub(crate) const ENGINE_SECRETS: [&str; 5] =
    ["MUSHER_STORE", "MUSHER_TOKEN", "MUSHER_READ_TOKEN", "MUSHER_SMTP", "MUSHER_ALERT_URL"];

/// Anything shorter is a setting, such as `no` or `60`, and would be found everywhere.
const BYTES_MIN: usize = 4;
/// What tells a key that is a secret from the key of a table or of an object.
const KEY_BYTES_MIN: usize = 16;
/// Python's `quote` leaves these as they are.
pub(crate) const IN_URLS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// These mark a name wherever they are in it.
const MARKS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "credential",
    "apikey",
    "api_key",
    "access_key",
    "private_key",
    "authorization",
    "keyfile_dict",
    "service_account",
    "webhook",
];
/// These mark it as whole words.
const WORDS: [&str; 7] = ["pass", "pgpass", "pw", "pwd", "token", "auth", "creds"];
/// A name that ends in one of these says something about a secret, and does not hold it.
const ABOUT: [&str; 14] = [
    "file", "path", "dir", "sock", "name", "id", "user", "username", "host", "port", "type",
    "method", "backend", "enabled",
];

/// Each secret in a variable, in each way that it is likely to be printed, under a label that
/// finds it again. `is_secret` takes the whole value for one, whatever its name.
pub(super) fn spellings(name: &str, value: &str, is_secret: bool) -> Vec<(String, String)> {
    let mut parts = Vec::new();
    let own_name = name.strip_prefix("AIRFLOW_VAR_").unwrap_or(name);
    // The rest of a connection, such as its host, is no secret whatever it is called.
    let is_marked = !name.starts_with("AIRFLOW_CONN_") && marks_secret(own_name, value);
    if is_secret || is_marked {
        parts.push((name.to_owned(), value.to_owned()));
    }
    add_inner_secrets(name, value, is_marked, &mut parts);
    parts.retain(|(_, text)| !["true", "false", "none"].contains(&&*text.to_lowercase()));
    let mut all: Vec<_> = parts.iter().flat_map(|(label, text)| respell(label, text)).collect();
    all.retain(|(_, text)| text.trim().len() >= BYTES_MIN);
    all
}

fn marks_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '.'], "_");
    let last = name.rsplit('_').next().unwrap_or_default();
    if name == "pwd" || ABOUT.contains(&last) {
        return false;
    }
    MARKS.iter().any(|mark| name.contains(mark))
        || name.split('_').any(|word| WORDS.contains(&word))
        || name.ends_with("token")
        || last == "key" && value.len() >= KEY_BYTES_MIN
}

/// Finds the secrets inside JSON, a URL or a connection string.
fn add_inner_secrets(label: &str, value: &str, is_marked: bool, parts: &mut Vec<(String, String)>) {
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(value) {
        return add_members(label, &json, parts);
    }
    if is_marked {
        return;
    }
    let is_url = value.contains("://");
    for (number, secret) in Secrets::found_in(value).iter().enumerate() {
        parts.push((format!("{label}/{number}"), secret.into()));
        if is_url {
            let decoded = percent_decode_str(secret).decode_utf8_lossy();
            parts.push((format!("{label}/{number}/decoded"), decoded.into()));
        }
    }
    if let Some((_, query)) = value.split_once('?').filter(|_| is_url) {
        for (name, text) in form_urlencoded::parse(query.as_bytes()) {
            add_member(label, &name, &text, parts);
        }
    }
}

fn add_members(label: &str, json: &Value, parts: &mut Vec<(String, String)>) {
    for (number, item) in json.as_array().into_iter().flatten().enumerate() {
        add_members(&format!("{label}/{number}"), item, parts);
    }
    for (name, value) in json.as_object().into_iter().flatten() {
        match value {
            Value::String(text) => add_member(label, name, text, parts),
            Value::Number(number) => add_member(label, name, &number.to_string(), parts),
            other => add_members(&format!("{label}/{name}"), other, parts),
        }
    }
}

fn add_member(label: &str, name: &str, text: &str, parts: &mut Vec<(String, String)>) {
    let (label, is_marked) = (format!("{label}/{name}"), marks_secret(name, text));
    if is_marked {
        parts.push((label.clone(), text.into()));
    }
    add_inner_secrets(&label, text, is_marked, parts);
}

fn respell(label: &str, text: &str) -> Vec<(String, String)> {
    let json = Value::from(text).to_string();
    let in_url = utf8_percent_encode(text, IN_URLS).to_string();
    let mut all = vec![
        (label.to_owned(), text.to_owned()),
        (format!("{label}/trimmed"), text.trim().into()),
        (format!("{label}/json"), json[1..json.len() - 1].into()),
        (format!("{label}/url-path"), in_url.replace("%2F", "/")),
        (format!("{label}/url-query"), in_url.replace("%20", "+")),
        (format!("{label}/url"), in_url),
        (
            format!("{label}/ascii-json"),
            json[1..json.len() - 1].encode_utf16().map(in_ascii).collect(),
        ),
        (
            format!("{label}/python"),
            text.replace('\\', r"\\").replace('\'', r"\'").replace('\n', r"\n"),
        ),
        // As `set -x` prints it.
        (format!("{label}/shell"), text.replace('\'', r"'\''")),
    ];
    let lines = text.lines().map(str::trim).enumerate();
    let lines = lines.filter(|(_, line)| line.len() >= KEY_BYTES_MIN);
    all.extend(lines.map(|(number, line)| (format!("{label}/line-{number}"), line.into())));
    all
}

/// One unit of UTF-16, as Python's `json` writes it.
pub(crate) fn in_ascii(unit: u16) -> String {
    match u8::try_from(unit) {
        Ok(byte @ ..=0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(name: &str, value: &str, secret: &str) -> bool {
        spellings(name, value, false).iter().any(|(_, text)| text == secret)
    }

    #[test]
    fn a_name_marks_its_value() {
        for name in ["PGPASSWORD", "DB_PW", "AWS_SECRET_ACCESS_KEY", "AIRFLOW_VAR_GITHUB_TOKEN"] {
            assert!(finds(name, "tiger", "tiger"), "{name}");
        }
        for name in ["PWD", "OLDPWD", "DATA_DIR", "PASSWORD_FILE", "SSH_AUTH_SOCK", "SORT_KEY"] {
            assert_eq!(spellings(name, "/data/sales", false), [], "{name}");
        }
        assert_eq!(spellings("USE_AUTH", "False", false), []);
    }

    #[test]
    fn only_the_secret_parts_of_a_connection_count() {
        for value in [
            "postgres://scott:ti%40ger@warehouse/sales?api_key=lion+cub",
            r#"{"host": "warehouse", "users": [{"password": "ti@ger"}], "api_key": "lion cub"}"#,
            r#"{"host": "warehouse", "password": "ti@ger", "extra": "{\"api_key\": \"lion cub\"}"}"#,
        ] {
            let finds = |secret| finds("AIRFLOW_CONN_SECRET_DB", value, secret);
            assert!(finds("ti@ger") && finds("ti%40ger") && finds("lion cub"), "{value}");
            assert!(!finds("warehouse") && !finds(value), "{value}");
        }
    }

    #[test]
    fn a_secret_is_known_as_shells_and_json_quote_it() {
        for spelling in [r#"it'\''s "so""#, r#"it's \"so\""#, r#"it\'s "so""#, "it%27s%20%22so%22"]
        {
            assert!(finds("TOKEN", r#"it's "so""#, spelling), "{spelling}");
        }
    }
}
