//! File commands through `hadoop fs`.

use std::process::Command as Process;

use musher::Failure;

use super::command::{Command, Reach};
use super::{Entry, Files, Location, missing, output};
use crate::oozie::outcome::error;

pub(super) const MISSING: &str = "No such file or directory";

/// What the client says, and Oozie's code for it.
const COMPLAINTS: [(&str, &str); 7] = [
    ("UnknownHost", "JA001"),
    ("ConnectException", "JA006"),
    ("Connection refused", "JA006"),
    ("ConnectTimeout", "JA006"),
    ("quota", "JA004"),
    ("safe mode", "JA005"),
    ("Permission denied", "FS014"),
];

/// Runs `hadoop fs`. Gives what it printed, or `None` if it found no such path.
pub(super) fn fs(files: &Files, code: &str, arguments: &[&str]) -> Result<Option<String>, Failure> {
    let mut client = Process::new(files.settings.program("hadoop").path);
    client.arg("fs").args(files.options).args(arguments);
    let output = output::of(&mut client, files.attempt)?;
    // The client begins its own complaint with the command's name; log lines come before it.
    let prefix = format!("{}: ", arguments.first().map_or("", |it| it.trim_start_matches('-')));
    let complaint = &output.stderr[output.stderr.find(&prefix).unwrap_or(0)..];
    match COMPLAINTS.iter().find(|(words, _)| complaint.contains(words)) {
        _ if output.is_success => Ok(Some(output.stdout)),
        None if complaint.contains(&prefix) && complaint.contains(MISSING) => Ok(None),
        known => Err(error(known.map_or(code, |(_, code)| code), complaint.trim())),
    }
}

/// Whatever matches a pattern.
pub(super) fn entries(files: &Files, pattern: &Location) -> Result<Vec<Entry>, Failure> {
    let listing = fs(files, "JA009", &["-stat", "%b %o %F", &pattern.to_string()])?;
    let entry = |line: &str| {
        let mut words = line.split(' ');
        let (bytes, block_bytes) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let is_folder = words.next()? == "directory";
        Some(Entry { is_folder, bytes: if is_folder { 0 } else { bytes }, block_bytes })
    };
    Ok(listing.unwrap_or_default().lines().filter_map(entry).collect())
}

pub(super) fn apply(files: &Files, command: &Command, location: &Location) -> Result<(), Failure> {
    let path = &*location.to_string();
    let run = |code, arguments: &[&str]| {
        fs(files, code, arguments)?.map(drop).ok_or_else(|| missing(code, location))
    };
    let change = |verb, value: &str, reach| {
        if reach == Reach::Descendants {
            return run("FS009", &[verb, "-R", value, path]);
        }
        if reach == Reach::Children {
            fs(files, "FS009", &[verb, value, &location.join("*").to_string()])?;
        }
        run("FS009", &[verb, value, path])
    };
    match command {
        Command::Delete { skips_trash: true } => {
            run("FS005", &["-rm", "-r", "-f", "-skipTrash", path])
        }
        Command::Delete { skips_trash: false } => run("FS005", &["-rm", "-r", "-f", path]),
        Command::Mkdir => run("FS004", &["-mkdir", "-p", path]),
        Command::Touchz => {
            run("FS004", &["-mkdir", "-p", &location.parent().to_string()])?;
            run("FS004", &["-touchz", path])
        }
        Command::Move { target } => match entries(files, location)?.len() {
            0 => files.source_is_missing(location),
            sources => {
                let code = if sources > 1 { "FS012" } else { "FS008" };
                let moved = fs(files, code, &["-mv", path, &target.to_string()])?;
                moved.map(drop).ok_or_else(|| missing(code, &target.parent()))
            }
        },
        Command::Chmod { mode, reach } => change("-chmod", &format!("{mode:03o}"), *reach),
        Command::Chgrp { group, reach } => change("-chgrp", group, *reach),
        Command::Setrep { factor } => run("FS009", &["-setrep", &factor.to_string(), path]),
    }
}
