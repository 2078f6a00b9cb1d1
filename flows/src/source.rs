//! The text of a definition file, and places in it.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Problem, Report, Secrets};

/// How much of a long line is shown on each side of a problem.
const SNIPPET_REACH_BYTES: usize = 120;
/// How large a definition may be. A file past a limit is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileLimits {
    /// Its size. By default, 4 MiB.
    pub bytes: usize,
    /// Its nodes or tasks. By default, 10,000.
    pub nodes: usize,
    /// How deep its elements nest. By default, 100.
    pub depth: usize,
}

impl Default for FileLimits {
    fn default() -> Self {
        Self { bytes: 4 << 20, nodes: 10_000, depth: 100 }
    }
}

/// A file's text, which can give a [`Problem`] its line and snippet.
#[derive(Debug)]
pub(crate) struct Source {
    path: PathBuf,
    text: String,
    line_starts: Vec<usize>,
    /// The text with its passwords blotted out, at the same offsets.
    printable: OnceCell<Vec<u8>>,
}

impl Source {
    /// Reads a file of UTF-8, or of UTF-16 with a byte-order mark.
    ///
    /// # Errors
    /// A report with the code `unreadable`, `too-large` or `encoding`.
    pub(crate) fn read(path: &Path, limits: &FileLimits) -> Result<Self, Report> {
        Self::read_as(path, limits, |_| encoding_rs::UTF_8)
    }

    /// Like [`read`](Self::read), for a format that has its own rule for its encoding.
    pub(crate) fn read_as(
        path: &Path,
        limits: &FileLimits,
        encoding_of: impl FnOnce(&[u8]) -> &'static encoding_rs::Encoding,
    ) -> Result<Self, Report> {
        let bytes = Self::read_bytes(path, limits)?;
        let (text, encoding, is_malformed) = encoding_of(&bytes).decode(&bytes);
        let source = Self::new(path, &text);
        match source.text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed) {
            Some(offset) => {
                let message = format!("the file is not valid {}", encoding.name());
                let problem = Problem::error("encoding", message).suggest("save it as UTF-8");
                Err(source.report(vec![source.place(offset, problem)]))
            }
            None => Ok(source),
        }
    }

    /// Reads a file that another program will decode, only to show lines of it.
    pub(crate) fn read_loosely(path: &Path, limits: &FileLimits) -> Result<Self, Report> {
        Ok(Self::new(path, &encoding_rs::UTF_8.decode(&Self::read_bytes(path, limits)?).0))
    }

    fn read_bytes(path: &Path, limits: &FileLimits) -> Result<Vec<u8>, Report> {
        let refuse = |problem| Report::new(path, vec![problem]);
        let (mut bytes, limit) = (Vec::new(), limits.bytes);
        File::open(path)
            .and_then(|file| file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes))
            .map_err(|cause| {
                let problem =
                    Problem::error("unreadable", format!("cannot read the file: {cause}"));
                refuse(problem.suggest("check the path and its permissions"))
            })?;
        if bytes.len() > limit {
            let size = path.metadata().map_or(0, |it| it.len()).max(bytes.len() as u64);
            let message = format!("the file is {size} bytes, over the limit of {limit}");
            let problem = Problem::error("too-large", message);
            return Err(refuse(problem.suggest("split it")));
        }
        Ok(bytes)
    }

    /// Takes text that is already in memory. Every kind of line ending becomes `\n`.
    pub(crate) fn new(path: impl Into<PathBuf>, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let later_starts = text.match_indices('\n').map(|(offset, _)| offset + 1);
        let line_starts = std::iter::once(0).chain(later_starts).collect();
        Self { path: path.into(), text, line_starts, printable: OnceCell::new() }
    }

    /// Where it was read from.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The text.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The byte offset at which a line begins, counting lines from 1.
    pub(crate) fn offset_of_line(&self, line: usize) -> usize {
        self.line_starts.get(line.saturating_sub(1)).copied().unwrap_or(self.text.len())
    }

    /// Gives a problem the line and snippet at a byte offset.
    pub(crate) fn place(&self, offset: usize, problem: Problem) -> Problem {
        let offset = offset.min(self.text.len());
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let from = self.offset_of_line(line).max(offset.saturating_sub(SNIPPET_REACH_BYTES));
        let to = self.offset_of_line(line + 1).min(offset + SNIPPET_REACH_BYTES);
        let printable = self.printable.get_or_init(|| {
            let mut bytes = self.text.clone().into_bytes();
            Secrets::found_in(&self.text).blot(&mut bytes);
            bytes
        });
        let range = self.text.floor_char_boundary(from)..self.text.floor_char_boundary(to);
        let snippet = String::from_utf8_lossy(&printable[range]);
        let snippet = snippet.trim().replace(char::is_control, " ");
        Problem { line: Some(line), snippet: Some(snippet), ..problem }
    }

    /// A report on this file.
    pub(crate) fn report(&self, problems: Vec<Problem>) -> Report {
        Report::new(&self.path, problems)
    }
}
