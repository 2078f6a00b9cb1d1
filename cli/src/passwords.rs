//! Keeping the passwords that a command was given out of its messages.
//!
//! A URL can be put where a path, an id or a command belongs, and then any message may repeat it.
//! Only the argument shows where its password ends, since people leave out the percent-encoding.

use std::sync::LazyLock;

const MASK: &str = "****";
const VARIABLES: [&str; 3] = ["MUSHER_STORE", "MUSHER_URL", "MUSHER_SMTP"];
/// All that follows one of these is taken for a secret.
const LABELS: [&str; 3] = ["password=", "password =", "#token="];

/// Each password with what marks it as one, and how that is shown.
static REPLACEMENTS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let given = std::env::args_os().chain(VARIABLES.into_iter().filter_map(std::env::var_os));
    given.flat_map(|text| replacements(&text.to_string_lossy())).collect()
});

pub(crate) fn mask(text: &str) -> String {
    REPLACEMENTS.iter().fold(text.to_owned(), |text, (secret, shown)| text.replace(secret, shown))
}

fn replacements(argument: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for label in LABELS {
        if let Some((_, secret)) = argument.split_once(label).filter(|(_, it)| !it.is_empty()) {
            found.push((format!("{label}{secret}"), format!("{label}{MASK}")));
        }
    }
    if let Some(password) = password_in_url(argument) {
        found.push((format!(":{password}@"), format!(":{MASK}@")));
    }
    found
}

fn password_in_url(argument: &str) -> Option<&str> {
    let (_, after_scheme) = argument.split_once(":/")?;
    let (credentials, _) = after_scheme.rsplit_once('@')?;
    credentials.split_once(':').map(|(_, password)| password)
}
