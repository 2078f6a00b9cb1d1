//! Looking up a password in libpq's `.pgpass`, whose lines are `host:port:database:user:password`.

use std::path::Path;
use std::{fs, io};

/// The password on the first line that matches, or why the file cannot be used.
pub(super) fn look_up(path: &Path, key: [&str; 4]) -> Result<Option<Vec<u8>>, String> {
    match read_private(path) {
        Ok(text) => Ok(find(&text, key)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(format!("the password file {} was not used: {cause}", path.display())),
    }
}

fn read_private(path: &Path) -> io::Result<Vec<u8>> {
    let file = fs::metadata(path)?;
    if !file.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0 {
        return Err(io::Error::other("others have access to it, so `chmod 600` it"));
    }
    fs::read(path)
}

fn find(text: &[u8], key: [&str; 4]) -> Option<Vec<u8>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut lines = text.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let password = lines.find_map(|line| password_on(line, key));
    password.filter(|password| !password.is_empty())
}

fn password_on(line: &[u8], key: [&str; 4]) -> Option<Vec<u8>> {
    let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
    for wanted in key {
        let (field, after) = take_field(rest);
        if !rest.starts_with(b"*:") && field != wanted.as_bytes() {
            return None;
        }
        rest = after?;
    }
    Some(take_field(rest).0)
}

/// The text up to the first colon that is not escaped, and what follows the colon.
fn take_field(text: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let (mut field, mut bytes) = (Vec::new(), text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => return (field, Some(bytes.as_slice())),
            b'\\' => field.push(*bytes.next().unwrap_or(byte)),
            _ => field.push(*byte),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_is_read() {
        let text = "\u{feff}db:5432:shop:app:secret\r\n\r\n";
        let found = find(text.as_bytes(), ["db", "5432", "shop", "app"]);
        assert_eq!(found.as_deref(), Some(&b"secret"[..]));
    }
}
