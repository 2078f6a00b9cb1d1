//! Command lines that Oozie hands to a shell. Of what a shell does, only unquoting is done here.

/// Splits a line into words and takes off their quotes. Gives `None` if a quote is left open.
pub(super) fn split(line: &str) -> Option<Vec<String>> {
    // A word may begin with `#`, as passwords do. XML cannot hold the character that stands in.
    let words = shlex::split(&line.replace('#', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}

/// Like [`split`], but a line with an open quote is split at its spaces.
pub(super) fn split_anyhow(line: &str) -> Vec<String> {
    split(line).unwrap_or_else(|| line.split_whitespace().map(String::from).collect())
}

/// Takes the quotes out of one word, which keeps its spaces.
pub(super) fn unquote(word: &str) -> String {
    match split(&word.replace(' ', "\x01")).as_deref() {
        Some([only]) => only.replace('\x01', " "),
        _ => word.into(),
    }
}
