//! Generating a token, and keeping it through restarts.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::private::{self, create_private_folder, failure};

pub(crate) const LENGTH_MIN: usize = 16;
const FILE: &str = "console.token";

pub(crate) fn is_valid(token: &str) -> bool {
    token.len() >= LENGTH_MIN && token.bytes().all(|byte| byte.is_ascii_graphic())
}

pub(crate) fn random() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// The token in this folder, which is generated if there is none fit to use.
pub(crate) fn kept_in(folder: &Path) -> io::Result<String> {
    create_private_folder(folder)?;
    let path = folder.join(FILE);
    read_or_generate(&path).map_err(failure("keep a token in", &path))
}

fn read_or_generate(path: &Path) -> io::Result<String> {
    match read(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        // The second is what a command under `sudo` leaves.
        Err(cause)
            if matches!(cause.kind(), ErrorKind::InvalidData | ErrorKind::PermissionDenied) =>
        {
            fs::remove_file(path)?
        }
        outcome => return outcome,
    }
    let token = random()?;
    match private::draft(path, format!("{token}\n").as_bytes())?.persist_noclobber(path) {
        Ok(_) => Ok(token),
        // Another engine of the database was started here at the same moment.
        Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => read(path),
        Err(refusal) => Err(refusal.error),
    }
}

/// A loss of power may have garbled the file. One that anyone can read keeps no secret.
fn read(path: &Path) -> io::Result<String> {
    let token = fs::read_to_string(path)?.trim().to_owned();
    let fits_a_link = token.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if !is_valid(&token) || !fits_a_link || private::is_open_to_all(&fs::metadata(path)?) {
        return Err(ErrorKind::InvalidData.into());
    }
    Ok(token)
}
