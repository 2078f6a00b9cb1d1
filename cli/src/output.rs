//! Printing, for people or as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use musher::{Status, Timestamp};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::passwords;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Options for every command")]
pub(crate) struct Output {
    /// Print JSON, and nothing else, on standard output
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl Output {
    /// Prints a value: as a line of JSON, or else as the text for people.
    pub(crate) fn show<T: Serialize>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<()> {
        if self.json { print(json_line(value)?) } else { print(text(value)) }
    }

    /// Prints values: each as a line of JSON, or else as a row of a table.
    pub(crate) fn show_all<T: Serialize, const N: usize>(
        &self,
        values: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [Cell; N],
    ) -> Result<()> {
        if values.is_empty() {
            return Ok(());
        }
        if self.json {
            return print(values.iter().map(json_line).collect::<Result<Vec<_>>>()?.join("\n"));
        }
        let headings = headings.map(|heading| Cell::new(heading).style(DIM));
        print(table([headings].into_iter().chain(values.iter().map(row)).collect()))
    }

    /// Tells people something on standard error.
    pub(crate) fn note(&self, text: impl Display) {
        _ = writeln!(anstream::stderr(), "{DIM}{}{DIM:#}", plain(text));
    }
}

/// A value passed on as written may hold line breaks, but never inside a string.
fn json_line(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?.replace(['\n', '\r'], ""))
}

/// Prints a line, in colour only on a terminal. A reader that has left, like `head`, is no error.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match writeln!(anstream::stdout().lock(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) fn complain(error: &anyhow::Error) {
    let red = AnsiColor::Red.on_default().bold();
    let lines: Vec<_> = format!("{error:#}").lines().map(plain).collect();
    _ = writeln!(anstream::stderr(), "{red}error:{red:#} {}", lines.join("\n"));
}

/// Users' text on one line, with nothing in it that a terminal would obey, and no password that
/// this command was given.
pub(crate) fn plain(text: impl Display) -> String {
    passwords::mask(&text.to_string()).replace(char::is_control, " ")
}

/// A log's lines, with nothing in them that a terminal would obey.
pub(crate) fn printable(log: &str) -> String {
    let uncoloured = anstream::adapter::strip_str(log).to_string().replace("\r\n", "\n");
    uncoloured.replace('\r', "\n").replace(|it: char| it.is_control() && !"\n\t".contains(it), " ")
}

/// A time to the second.
pub(crate) fn time(time: Timestamp) -> Timestamp {
    Timestamp::from_micros(time.as_micros() / 1_000_000 * 1_000_000)
}

/// Plain text with a style.
pub(crate) struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub(crate) fn new(text: impl Display) -> Self {
        Self { text: plain(text), style: Style::new() }
    }

    pub(crate) fn style(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub(crate) fn status(status: Status) -> Self {
        let colour = match status {
            Status::Completed | Status::Continued => AnsiColor::Green,
            Status::Running | Status::Scheduled | Status::Queued => AnsiColor::Blue,
            Status::Retrying | Status::Paused | Status::Cancelled => AnsiColor::Yellow,
            _ => AnsiColor::Red,
        };
        Self::new(status).style(colour.on_default())
    }
}

/// Lines up rows in columns.
pub(crate) fn table<const N: usize>(rows: Vec<[Cell; N]>) -> String {
    let widest = |column: usize| rows.iter().map(|row| row[column].text.width()).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    let line = |row: &[Cell; N]| {
        let padded = row.iter().zip(widths).map(|(Cell { text, style }, width)| {
            format!("{style}{text}{style:#}{}", " ".repeat(width - text.width() + 2))
        });
        padded.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
