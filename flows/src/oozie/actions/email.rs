//! The `email` action.

use std::fmt::Display;

use lettre::message::header::ContentType;
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use lettre::{Message, SmtpTransport, Transport};
use musher::{Attempt, Failure};

use super::Action;
use crate::oozie::files::{Files, missing, private_folder};
use crate::oozie::outcome::{Outcome, error};
use crate::oozie::{ActionOutput, Oozie};

const SERVER: &str = "smtp://localhost:25";
const SENDER: &str = "oozie@localhost";

pub(super) fn send(oozie: &Oozie, attempt: &Attempt, action: Action) -> Outcome {
    let (settings, body) = (&oozie.settings.for_job(&action.setup), &action.body);
    let list = |name| {
        body.texts(name).flat_map(|it| it.split(',')).map(str::trim).filter(|it| !it.is_empty())
    };
    let mut message = Message::builder()
        .from(address(settings.mail_from.as_deref().unwrap_or(SENDER))?)
        .subject(body.text_of("subject").unwrap_or_default().replace(char::is_control, " "))
        // A crash can send it twice, and the same id lets the receiver tell.
        .message_id(Some(format!("<{}@musher>", attempt.idempotency_key())));
    message = list("to").try_fold(message, |it, to| address(to).map(|to| it.to(to)))?;
    message = list("cc").try_fold(message, |it, to| address(to).map(|to| it.cc(to)))?;
    message = list("bcc").try_fold(message, |it, to| address(to).map(|to| it.bcc(to)))?;

    let kind = body.text_of("content_type").unwrap_or("text/plain");
    let charset = if kind.contains("charset") { "" } else { "; charset=utf-8" };
    let kind = ContentType::parse(&[kind, charset].concat()).map_err(refused("EM004", kind))?;
    let text = body.text_of("body").unwrap_or_default().to_owned();
    let text = SinglePart::builder().header(kind).body(text);
    let attachments =
        list("attachment").map(|path| attach(&Files::new(attempt, settings), &action, path));
    let message = match attachments.collect::<Result<Vec<_>, _>>()? {
        parts if parts.is_empty() => message.singlepart(text),
        parts => message.multipart(
            parts.into_iter().fold(MultiPart::mixed().singlepart(text), MultiPart::singlepart),
        ),
    };
    let message = message.map_err(refused("EM001", "the message"))?;
    let server = SmtpTransport::from_url(settings.smtp_url.as_deref().unwrap_or(SERVER))
        .map_err(refused("EM007", "--smtp"))?;
    server.build().send(&message).map_err(refused("EM007", "the mail server"))?;
    Ok(ActionOutput::default())
}

fn attach(files: &Files, action: &Action, path: &str) -> Result<SinglePart, Failure> {
    let (location, cache) = (action.locate(path), private_folder()?);
    let file = files.fetch(&location, cache.path())?;
    let content = std::fs::read(file.ok_or_else(|| missing("EM008", &location))?);
    let kind = ContentType::parse("application/octet-stream")?;
    Ok(Attachment::new(location.name().into()).body(content.map_err(refused("EM008", path))?, kind))
}

fn address(text: &str) -> Result<Mailbox, Failure> {
    text.parse().map_err(refused("EM004", text))
}

fn refused<E: Display>(code: &str, what: &str) -> impl FnOnce(E) -> Failure {
    move |cause| error(code, format!("the mail was not sent: {what}: {cause}"))
}
