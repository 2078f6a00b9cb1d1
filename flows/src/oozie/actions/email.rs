//! The `email` action.

use musher::{Attempt, Failure};

use super::Action;
use crate::mail::{Mail, Mailer, refused};
use crate::oozie::files::{Files, missing, private_folder};
use crate::oozie::outcome::Outcome;
use crate::oozie::{ActionOutput, Oozie};

const SENDER: &str = "oozie@localhost";

pub(super) fn send(oozie: &Oozie, attempt: &Attempt, action: Action) -> Outcome {
    let (settings, body) = (oozie.settings.for_job(&action.setup), &action.body);
    let all = |name| body.texts(name).map(String::from).collect();
    let paths = body.texts("attachment").flat_map(|it| it.split(',')).map(str::trim);
    let attach = |path| attach(&Files::new(attempt, &settings), &action, path);
    let mail = Mail {
        key: attempt.idempotency_key(),
        to: all("to"),
        cc: all("cc"),
        bcc: all("bcc"),
        subject: body.text_of("subject").unwrap_or_default().into(),
        content_type: body.text_of("content_type").map(Into::into),
        body: body.text_of("body").unwrap_or_default().into(),
        attachments: paths.filter(|it| !it.is_empty()).map(attach).collect::<Result<_, _>>()?,
    };
    let sender = settings.mail_from.or(Some(SENDER.into()));
    Mailer { server: settings.smtp_url, sender }.send(mail).map(|()| ActionOutput::default())
}

fn attach(files: &Files, action: &Action, path: &str) -> Result<(String, Vec<u8>), Failure> {
    let (location, cache) = (action.locate(path), private_folder()?);
    let file = files.fetch(&location, cache.path())?;
    let content = std::fs::read(file.ok_or_else(|| missing("EM008", &location))?);
    Ok((location.name().into(), content.map_err(refused("EM008", path))?))
}
