//! What well-known programs make of their arguments.

use std::ops::Range;

/// These never run an argument or their input, unless through an option.
const TEXT_ONLY: &str = ": [ aws base64 basename cat cd chmod cmp comm cp curl cut date diff dirname du \
    echo egrep false gcloud grep gsutil gunzip gzip head hdfs ln logger ls md5sum mkdir mv printf \
    realpath rm rmdir sha1sum sha256sum sleep sort stat tail tee test touch tr true uniq wc wget zcat";

/// Each runs another program with the same arguments. After its name come its options that take a
/// value, and how many other words stand before that program.
const WRAPPERS: [(&str, &str, usize); 16] = [
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("chroot", "", 1),
    ("command", "", 0),
    ("doas", "-u -C", 0),
    ("env", "-u -C --unset --chdir", 0),
    ("exec", "-a", 0),
    ("flock", "-w -E --timeout", 1),
    ("ionice", "-c -n", 0),
    ("nice", "-n", 0),
    ("nohup", "", 0),
    ("setsid", "", 0),
    ("stdbuf", "-i -o -e", 0),
    ("sudo", "-u -g -h -p -C -D -R -T --user --group", 0),
    ("time", "-f -o", 0),
    ("timeout", "-s -k --signal --kill-after", 1),
];
const SHELLS: &str = "ash bash dash ksh sh zsh";
const INTERPRETERS: &str = "node perl php python ruby Rscript";
const SSH_OPTIONS: &str = "-b -c -D -E -e -F -i -J -L -l -m -o -p -R -S -W";
const XARGS_OPTIONS: &str = "-a -d -E -I -j -L -n -P -s";
/// Variables that decide which code runs, or that a shell evaluates.
const LOADERS: &str = "BASH_* CDPATH CLASSPATH GIT_CONFIG* GIT_EXEC_PATH GIT_SSH* HISTCMD IFS \
    JAVA_TOOL_OPTIONS LD_* NODE_OPTIONS NODE_PATH OPTIND PATH PERL5* PERLLIB PROMPT_COMMAND PS4 \
    PYTHONHOME PYTHONPATH PYTHONSTARTUP PYTHONWARNINGS RANDOM RUBYLIB RUBYOPT SECONDS SHELL SRANDOM";
/// A program's path may lead to any interpreter, so only these endings mark a script.
const SCRIPT_ENDINGS: &str = "bash js php pl py R rb sh";

/// How a command takes its words.
pub(super) struct Usage {
    /// The position of the program that runs in the end, after any wrappers.
    pub(super) program: usize,
    pub(super) kind: Kind,
}

#[derive(PartialEq, Eq)]
pub(super) enum Kind {
    TextOnly,
    /// The word at this position is a script's file, and its arguments follow.
    Script(usize),
    /// These words are a shell's script. If there are none, its input is.
    Shell(Range<usize>),
    /// The words from this position are another command, which gets its input as arguments.
    Launcher(usize),
    Unknown,
}

impl Usage {
    pub(super) fn of(words: &[String]) -> Self {
        let mut program = 0;
        while let Some((name, options, operands)) = WRAPPERS
            .iter()
            .find(|it| words.get(program).is_some_and(|word| base_name(word) == it.0))
        {
            program = skip_options(words, program + 1, options) + operands;
            while matches!(*name, "env" | "sudo")
                && words.get(program).is_some_and(|it| it.contains('='))
            {
                program += 1;
            }
        }
        Self { program, kind: kind_of(words, program) }
    }
}

fn kind_of(words: &[String], program: usize) -> Kind {
    let Some(path) = words.get(program) else { return Kind::Unknown };
    let (name, end) = (base_name(path), words.len());
    let operand = |options| skip_options(words, program + 1, options).min(end);
    match name {
        _ if is_among(name, TEXT_ONLY) => Kind::TextOnly,
        "eval" => Kind::Shell(program + 1..end),
        "trap" => Kind::Shell(operand("")..operand("") + 1),
        "watch" => Kind::Shell(operand("-n")..end),
        "ssh" => Kind::Shell((operand(SSH_OPTIONS) + 1).min(end)..end),
        "xargs" | "parallel" => Kind::Launcher(operand(XARGS_OPTIONS)),
        "source" | "." => Kind::Script(program + 1),
        _ if is_among(name, SHELLS) => {
            let first = operand("-o -O -euo -eo");
            let has_option =
                |letter| words[program..first].iter().any(|it| is_short_option(it, letter));
            match first < end {
                _ if has_option('c') => Kind::Shell(first..first + 1),
                true if !has_option('s') => Kind::Script(first),
                _ => Kind::Shell(end..end),
            }
        }
        _ if is_among(
            name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'),
            INTERPRETERS,
        ) =>
        {
            let is_harmless = |it: &String| ["-u", "-B", "-O", "-w"].contains(&it.as_str());
            let script =
                program + 1 + words[program + 1..].iter().take_while(|it| is_harmless(it)).count();
            if words.get(script).is_some_and(|it| is_script(it)) {
                Kind::Script(script)
            } else {
                Kind::Unknown
            }
        }
        _ if name.rsplit_once('.').is_some_and(|(_, it)| is_among(it, SCRIPT_ENDINGS)) => {
            Kind::Script(program)
        }
        _ => after_marker(words, program),
    }
}

/// As in `find -exec`, `su -c` or `docker exec app sh -c`.
fn after_marker(words: &[String], program: usize) -> Kind {
    let is_su = ["su", "runuser"].contains(&base_name(&words[program]));
    for (position, word) in words.iter().enumerate().skip(program + 1) {
        if ["-exec", "-execdir", "-ok", "-okdir"].contains(&word.as_str()) {
            return Kind::Launcher(position + 1);
        } else if is_among(base_name(word), SHELLS) {
            return Kind::Launcher(position);
        } else if is_su && word == "-c" {
            return Kind::Shell(position + 1..position + 2);
        }
    }
    Kind::Unknown
}

fn skip_options(words: &[String], mut position: usize, with_values: &str) -> usize {
    while let Some(option) = words.get(position).filter(|it| it.starts_with('-')) {
        position += 1 + usize::from(is_among(option, with_values));
    }
    position
}

fn is_short_option(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

/// Whether it is a file, and not an option, a stream, or a variable that could name anything.
fn is_script(word: &str) -> bool {
    !word.starts_with(['-', '<'])
        && !word.starts_with("/dev/")
        && !base_name(word).contains(['$', '`'])
}

pub(super) fn is_loader(variable: &str) -> bool {
    let fits =
        |name: &str| name.strip_suffix('*').map_or(variable == name, |it| variable.starts_with(it));
    LOADERS.split_whitespace().any(fits)
}

pub(super) fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}
