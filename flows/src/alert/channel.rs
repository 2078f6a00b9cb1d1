//! The ways by which an alert leaves.

use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use musher::{Error, Failure};
use rustix::process::{Pid, Signal, kill_process_group};
use ureq::http::Method;

use super::Alert;
use crate::mail::{Mail, addresses};
use crate::secrets::ENGINE_SECRETS;
use crate::{Mailer, http};

const COMMAND_TIME: Duration = Duration::from_secs(60);
const COMMAND_CHECK_INTERVAL: Duration = Duration::from_millis(10);

type Code = dyn Fn(&Alert) -> Result<(), Failure> + Send + Sync;

#[derive(Clone)]
pub(super) enum Channel {
    Url(String),
    Mail(Mailer, String),
    Contacts(Mailer),
    Command(String),
    Code(Arc<Code>),
}

impl Channel {
    pub(super) fn check(&self) -> Result<(), Error> {
        let checked = match self {
            Self::Url(url) => http::parse_url(url).map(drop),
            Self::Mail(_, to) => addresses(std::slice::from_ref(to))
                .map(drop)
                .map_err(|_| format!("`{to}` is no mail address")),
            _ => Ok(()),
        };
        checked.map_err(|cause| Error::Invalid(format!("alerts cannot be sent: {cause}")))
    }

    pub(super) fn send(&self, alert: &Alert) -> Result<(), Failure> {
        match self {
            Self::Url(url) => post(url, alert),
            Self::Mail(mailer, to) => mail(mailer, to, alert),
            Self::Contacts(mailer) => {
                alert.contacts.iter().try_for_each(|to| mail(mailer, to, alert))
            }
            Self::Command(command) => run(command, alert),
            Self::Code(code) => code(alert),
        }
    }
}

fn mail(mailer: &Mailer, to: &str, alert: &Alert) -> Result<(), Failure> {
    mailer.send(Mail {
        key: alert.key.clone(),
        to: vec![to.into()],
        subject: format!("[musher] {}", super::delivery::headline(alert)),
        body: alert.text.clone(),
        ..Mail::default()
    })
}

fn post(url: &str, alert: &Alert) -> Result<(), Failure> {
    // Slack would take `<!channel>` in a log for a call to everybody.
    let text = alert.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let json = serde_json::to_string(&Alert { text, ..alert.clone() })?;
    // A webhook's secret is in its path.
    let host = http::parse_url(url)?.origin().ascii_serialization();
    match http::send(&Method::POST, url, Some(&json)).map(|answer| answer.status()) {
        Ok(status) if status.is_success() || status == 303 => Ok(()),
        Ok(status) if [400, 413, 422].contains(&status.as_u16()) => {
            Err(Failure::permanent(format!("{host} refused the alert with {status}")))
        }
        Ok(status) => Err(Failure::new(format!("{host} answered {status}"))),
        Err(it) => Err(Failure::new(format!("{host} did not answer: {}", it.cause))),
    }
}

fn run(script: &str, alert: &Alert) -> Result<(), Failure> {
    // Unlike a pipe, a file cannot fill while the command does not read.
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{}", serde_json::to_string(alert)?)?;
    input.rewind()?;
    let mut command = Command::new("sh");
    ENGINE_SECRETS.iter().for_each(|name| _ = command.env_remove(name));
    command.args(["-c", script]).stdin(input).stdout(std::io::stderr()).process_group(0);
    let (mut child, began) = (command.spawn()?, Instant::now());
    while child.try_wait()?.is_none() {
        if began.elapsed() > COMMAND_TIME {
            _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        }
        std::thread::sleep(COMMAND_CHECK_INTERVAL);
    }
    match child.wait()? {
        status if status.success() => Ok(()),
        _ if began.elapsed() > COMMAND_TIME => Err(Failure::new("the command took over a minute")),
        status => Err(Failure::new(format!("the command ended with {status}"))),
    }
}
