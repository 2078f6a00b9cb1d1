//! `EmailOperator`.

use musher::{Attempt, Failure};
use serde::Deserialize;
use serde_json::Value;

use super::{Done, Next, Scope, Texts, texts};
use crate::mail::{Mail, Mailer, refused};

#[derive(Deserialize)]
pub(super) struct Arguments {
    to: Option<Texts>,
    cc: Option<Texts>,
    bcc: Option<Texts>,
    from_email: Option<String>,
    subject: String,
    html_content: String,
    files: Option<Texts>,
}

pub(super) fn send(
    attempt: &Attempt,
    mailer: &Mailer,
    scope: &Scope,
    arguments: Arguments,
) -> Result<Next, Failure> {
    let Arguments { to, cc, bcc, from_email, subject, html_content, files } = arguments;
    let attach = |name: String| {
        let path = scope.dag.folder().join(&name);
        let content = std::fs::read(&path).map_err(refused("EM008", &name))?;
        Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), content))
    };
    let mailer = Mailer { sender: from_email.or(mailer.sender.clone()), ..mailer.clone() };
    mailer.send(Mail {
        key: attempt.idempotency_key(),
        to: texts(to),
        cc: texts(cc),
        bcc: texts(bcc),
        subject,
        content_type: Some("text/html".into()),
        body: html_content,
        attachments: texts(files).into_iter().map(attach).collect::<Result<_, Failure>>()?,
    })?;
    Ok(Next::End(Done::returning(Value::Null)))
}
