//! Sending mail.

use std::fmt::Display;

use lettre::message::header::ContentType;
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use lettre::{Message, SmtpTransport, Transport};
use musher::Failure;

const SERVER: &str = "smtp://localhost:25";
const SENDER: &str = "musher@localhost";

/// How mail is sent. Change the fields of the default one.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Mailer {
    /// The server, such as `smtps://user:password@host`. By default, `smtp://localhost:25`.
    pub server: Option<String>,
    /// The sender's address. By default, `musher@localhost`.
    pub sender: Option<String>,
}

#[derive(Default)]
pub(crate) struct Mail {
    /// A crash can have it sent twice, and the same key lets the receiver tell.
    pub(crate) key: String,
    /// Each of these three may hold several addresses, with commas between them.
    pub(crate) to: Vec<String>,
    pub(crate) cc: Vec<String>,
    pub(crate) bcc: Vec<String>,
    pub(crate) subject: String,
    /// By default, plain text.
    pub(crate) content_type: Option<String>,
    pub(crate) body: String,
    /// Each with its file's name.
    pub(crate) attachments: Vec<(String, Vec<u8>)>,
}

impl Mailer {
    /// Its failures have Oozie's codes.
    pub(crate) fn send(&self, mail: Mail) -> Result<(), Failure> {
        let mut message = Message::builder()
            .from(address(self.sender.as_deref().unwrap_or(SENDER))?)
            .subject(mail.subject.replace(char::is_control, " "))
            .message_id(Some(format!("<{}@musher>", mail.key)));
        message = addresses(&mail.to)?.into_iter().fold(message, |it, to| it.to(to));
        message = addresses(&mail.cc)?.into_iter().fold(message, |it, to| it.cc(to));
        message = addresses(&mail.bcc)?.into_iter().fold(message, |it, to| it.bcc(to));

        let kind = mail.content_type.as_deref().unwrap_or("text/plain");
        let charset = if kind.contains("charset") { "" } else { "; charset=utf-8" };
        let kind = ContentType::parse(&[kind, charset].concat()).map_err(refused("EM004", kind))?;
        let text = SinglePart::builder().header(kind).body(mail.body);
        let binary = ContentType::parse("application/octet-stream")?;
        let attach = |(name, content)| Attachment::new(name).body(content, binary.clone());
        let message = if mail.attachments.is_empty() {
            message.singlepart(text)
        } else {
            let parts = mail.attachments.into_iter().map(attach);
            message
                .multipart(parts.fold(MultiPart::mixed().singlepart(text), MultiPart::singlepart))
        };
        let message = message.map_err(refused("EM001", "the message"))?;
        let server = SmtpTransport::from_url(self.server.as_deref().unwrap_or(SERVER))
            .map_err(refused("EM007", "--smtp"))?;
        server.build().send(&message).map(drop).map_err(refused("EM007", "the mail server"))
    }
}

pub(crate) fn addresses(lists: &[String]) -> Result<Vec<Mailbox>, Failure> {
    let all = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    all.filter(|it| !it.is_empty()).map(address).collect()
}

fn address(text: &str) -> Result<Mailbox, Failure> {
    text.parse().map_err(refused("EM004", text))
}

pub(crate) fn refused<E: Display>(code: &str, what: &str) -> impl FnOnce(E) -> Failure {
    move |cause| Failure::new(format!("the mail was not sent: {what}: {cause}")).with_code(code)
}

impl std::fmt::Debug for Mailer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mailer").field("sender", &self.sender).finish_non_exhaustive()
    }
}
