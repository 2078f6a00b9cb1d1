//! One open connection, and the task that drives its socket.

use std::future::poll_fn;
use std::sync::Arc;

use tokio::task::AbortHandle;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{AsyncMessage, Client, Config, Error, SimpleQueryMessage, Socket};

/// Hears the payloads of notifications.
pub(crate) type Listener = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Session {
    pub(crate) client: Client,
    /// The id of the server's process for it.
    pub(crate) backend: i32,
    driver: AbortHandle,
}

impl Session {
    pub(super) async fn open<T>(
        config: &Config,
        tls: T,
        listener: Option<&Listener>,
    ) -> Result<Self, Error>
    where
        T: MakeTlsConnect<Socket, Stream: Send + 'static>,
    {
        let (client, mut socket) = config.connect(tls).await?;
        let listener = listener.cloned();
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                if let (AsyncMessage::Notification(news), Some(hear)) = (message, &listener) {
                    hear(news.payload());
                }
            }
        });
        let mut session = Self { client, backend: 0, driver: driver.abort_handle() };
        session.backend = session.current_backend().await?;
        Ok(session)
    }

    pub(super) async fn current_backend(&self) -> Result<i32, Error> {
        Ok(self.value("SELECT pg_backend_pid()").await?.parse().unwrap_or_default())
    }

    /// A query's one value, as text. It prepares nothing, so it is safe behind any pooler.
    pub(super) async fn value(&self, sql: &str) -> Result<String, Error> {
        for message in self.client.simple_query(sql).await? {
            if let SimpleQueryMessage::Row(row) = message {
                return Ok(row.try_get(0)?.unwrap_or_default().into());
            }
        }
        Ok(String::new())
    }
}

impl Drop for Session {
    /// Otherwise the socket would stay open for an answer that may never come.
    fn drop(&mut self) {
        self.driver.abort();
    }
}
