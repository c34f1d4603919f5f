//! The back end as a whole.

use std::path::Path;
use std::sync::Arc;

use convoke_runtime::ports::Backend;

use crate::board::LocalBoard;
use crate::claims::LocalClaims;
use crate::database::{Database, OpenError};
use crate::documents::LocalDocuments;
use crate::in_flight::InFlight;
use crate::log::LocalLog;
use crate::queues::{self, Handlers, Inbox};
use crate::secrets::Environment;

/// Holds its directory until it and every `Backend` that it gave out are dropped.
pub struct Embedded {
    backend: Backend,
    inbox: Inbox,
    pub(crate) database: Database,
}

impl Embedded {
    /// Creates `dir` if it is missing.
    pub fn open(dir: &Path) -> Result<Self, OpenError> {
        let database = Database::open(dir)?;
        let board = LocalBoard::load(database.clone());
        let in_flight = InFlight::load(dir).map_err(|cause| OpenError::unusable(dir, cause))?;
        let claims = LocalClaims::load(database.clone(), in_flight);
        let claims = Arc::new(claims.map_err(|cause| OpenError::unusable(dir, cause))?);
        let (outbox, inbox) = queues::channel();
        let backend = Backend {
            relay: None,
            amendments: None,
            board: Arc::new(board.map_err(|cause| OpenError::unusable(dir, cause))?),
            log: Arc::new(LocalLog::new(database.clone(), Arc::clone(&claims))),
            claims,
            wake: Arc::new(database.clone()),
            documents: Arc::new(LocalDocuments::new(database.clone())),
            index: Arc::new(database.clone()),
            queues: Arc::new(outbox),
            secrets: Arc::new(Environment),
        };
        Ok(Self { backend, inbox, database })
    }

    pub fn backend(&self) -> Backend {
        self.backend.clone()
    }

    pub(crate) async fn deliver_to(self, handlers: Arc<dyn Handlers>, most_calls: usize) {
        self.inbox.deliver(handlers, most_calls).await;
    }
}
