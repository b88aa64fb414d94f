//! The one way to SQL for every protocol: a caller sees the tables that its token may read, and no others.

use std::sync::Arc;

use axum::http::StatusCode;
use weir_ingest::access::{Grant, Scope};
use weir_sql::{Description, Request, Rows};
use weir_store::Snapshot;

use crate::error::{Error, Result};
use crate::{Services, blocking, monitor};

#[derive(Clone)]
pub(crate) struct Reader {
    pub services: Arc<Services>,
    grant: Arc<Grant>,
}

impl Reader {
    pub(crate) fn new(services: &Arc<Services>, grant: Option<Arc<Grant>>) -> Result<Self> {
        let grant = grant.ok_or_else(|| Error(StatusCode::UNAUTHORIZED, "this needs a valid token".into()))?;
        Error::require(grant.has(Scope::Read), "read")?;
        Ok(Self { services: services.clone(), grant })
    }

    pub(crate) async fn query(&self, request: &Request) -> Result<Rows> {
        Ok(self.services.sql.query(request, self.tables(&request.text).await?).await?)
    }

    pub(crate) async fn describe(&self, request: &Request) -> Result<Description> {
        Ok(self.services.sql.describe(request, self.tables("").await?).await?)
    }

    /// With open intervals and system tables. One that `text` does not spell cannot be read by it, and gets no rows.
    pub(crate) async fn tables(&self, text: &str) -> Result<Arc<Snapshot>> {
        let (Self { services, grant }, lowercase) = (self.clone(), text.to_lowercase());
        blocking(move || {
            let wanted = |table: &str| lowercase.contains(table) && grant.allows(Scope::Read, table);
            let (mut snapshot, statuses) = services.speed.snapshot(wanted)?;
            statuses.iter().try_for_each(|status| status.view.summarise(&mut snapshot, wanted))?;
            weir_notify::summarise(&mut snapshot, wanted)?;
            monitor::add_system_tables(&mut snapshot, &statuses, &services, wanted)?;
            snapshot.retain(|table| grant.allows(Scope::Read, table));
            Ok::<_, Error>(Arc::new(snapshot))
        })
        .await
    }

    /// The shapes of the views that `text` names, if those agree and may be read.
    pub(crate) fn areas(&self, text: &str) -> Option<Arc<weir_geo::Areas>> {
        self.services.speed.areas_named_in(text, |view| self.grant.allows(Scope::Read, view))
    }
}
