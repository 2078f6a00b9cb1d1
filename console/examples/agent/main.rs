//! An agent that streams its words to a browser, calls a tool, and asks a person before it acts.
//!
//! ```sh
//! cargo run --example agent
//! ```
//!
//! Open the link that it prints. Kill it at any moment and run it again: the page carries on by
//! itself, and takes back the half of an answer that the model has to give again. The model is a
//! mock, and the console admits anyone on this machine.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use clap::Parser;
use musher::{Activity, Attempt, Context, Engine, Failure, Signal, Stream, Workflow};
use musher_console::{Access, Console};
use serde::{Deserialize, Serialize};

const AGENT: Workflow<Vec<Message>, usize> = Workflow::new("agent");
const ASK: Activity<Vec<Message>, Reply> = Activity::new("ask the model");
const READ: Activity<usize, String> = Activity::new("read a report");
const SEND: Activity<String, ()> = Activity::new("send the mail");
const APPROVAL: Signal<bool> = Signal::new("approval");
const SHOWN: Stream<Shown> = Stream::new("shown");

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "agent-data")]
    store: PathBuf,
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// How many reports of 50 KB the model reads, each of which joins its transcript
    #[arg(long, default_value_t = 20)]
    reports: usize,
    /// How long the model takes over a word
    #[arg(long, default_value_t = 60)]
    word_millis: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    User(String),
    Model(String),
    Tool(String),
}

#[derive(Serialize, Deserialize)]
struct Reply {
    text: String,
    wants: Option<Tool>,
}

#[derive(Serialize, Deserialize)]
enum Tool {
    Read(usize),
    Send(String),
}

/// What the page is to show.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
enum Shown {
    Word(String),
    Note(String),
    Question(String),
}

/// Gives the size of its transcript.
async fn agent(ctx: Context, mut transcript: Vec<Message>) -> Result<usize, Failure> {
    while !ctx.should_continue_as_new() {
        let Reply { text, wants } = ctx.call(ASK, transcript.clone()).await?;
        transcript.push(Message::Model(text));
        let Some(tool) = wants else { return Ok(serde_json::to_vec(&transcript)?.len()) };
        transcript.push(Message::Tool(use_tool(&ctx, tool).await?));
    }
    ctx.continue_as_new(AGENT, transcript).await
}

async fn use_tool(ctx: &Context, tool: Tool) -> Result<String, Failure> {
    let (note, result) = match tool {
        Tool::Read(number) => (format!("Read report {number}."), ctx.call(READ, number).await?),
        Tool::Send(mail) => {
            ctx.emit(SHOWN, &Shown::Question(format!("Send this mail? {mail}")));
            if ctx.receive(APPROVAL).await? {
                ctx.call(SEND, mail).await?;
                ("Sent the mail.".into(), "sent".into())
            } else {
                ("Did not send the mail.".into(), "refused".into())
            }
        }
    };
    ctx.emit(SHOWN, &Shown::Note(note));
    Ok(result)
}

/// Reads every report, asks to send a mail, and says how that went.
fn mock_model(
    attempt: &Attempt,
    transcript: &[Message],
    options: &Options,
) -> Result<Reply, Failure> {
    let tools_used = transcript.iter().filter(|it| matches!(it, Message::Tool(_))).count();
    let (text, wants) = match transcript.last() {
        _ if tools_used < options.reports => {
            let next = tools_used + 1;
            (
                format!("Let me see what report {next} has to say about that."),
                Some(Tool::Read(next)),
            )
        }
        _ if tools_used == options.reports => {
            let mail = format!("All {tools_used} reports say that sleds sell best in winter.");
            ("I have what I need, and will write to the team.".into(), Some(Tool::Send(mail)))
        }
        Some(Message::Tool(result)) if result == "sent" => ("The team knows.".into(), None),
        _ => ("Very well, I will keep it to myself.".into(), None),
    };
    for word in text.split_inclusive(' ') {
        attempt.sleep(Duration::from_millis(options.word_millis))?;
        attempt.emit(SHOWN, &Shown::Word(word.into()))?;
    }
    Ok(Reply { text, wants })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let (listener, store) =
        (tokio::net::TcpListener::bind(options.listen).await?, options.store.clone());
    let engine = Engine::builder()
        .workflow(AGENT, agent)
        .declare_signal(APPROVAL)
        .activity(ASK, move |attempt, transcript| mock_model(attempt, &transcript, &options))
        .activity(READ, |_, number| {
            Ok((0..5000).map(|row| format!("{number:3}:{row:5} ")).collect())
        })
        .activity(SEND, |attempt, mail| {
            eprintln!("mail {}: {mail}", attempt.idempotency_key());
            Ok(())
        })
        .open(store)?;
    engine.start(AGENT, "chat", vec![Message::User("When do sleds sell best?".into())]).await?;

    let script = ([(CONTENT_TYPE, "text/javascript")], include_str!("page.js"));
    let app = Router::new()
        .route("/", get(Html(include_str!("page.html"))))
        .route("/page.js", get(script))
        .nest_service("/admin", Console::new(engine.client()).access(Access::loopback()).router());
    println!("The agent is at http://{}/", listener.local_addr()?);
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?;
    Ok(())
}
