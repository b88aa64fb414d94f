//! The tables of the current query. They are listed in order, since Postgres's catalog numbers them as they come.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::{CatalogProvider, SchemaProvider, TableProvider};
use datafusion::common::Result;
use parking_lot::RwLock;

use crate::provider::StoredTable;

#[derive(Debug, Default)]
pub(crate) struct Tables(pub RwLock<BTreeMap<String, Arc<StoredTable>>>);

impl Tables {
    /// Whether any is sorted by a column of this name.
    pub(crate) fn has_key(&self, column: &str) -> bool {
        self.0.read().values().any(|table| table.about.key.as_deref() == Some(column))
    }
}

#[async_trait::async_trait]
impl SchemaProvider for Tables {
    fn table_names(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    async fn table(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        Ok(self.0.read().get(name).map(|table| table.clone() as _))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.0.read().contains_key(name)
    }
}

#[derive(Debug)]
pub(crate) struct Catalog(RwLock<BTreeMap<String, Arc<dyn SchemaProvider>>>);

impl Catalog {
    pub(crate) fn of(tables: Arc<Tables>) -> Arc<Self> {
        Arc::new(Self(RwLock::new([("public".into(), tables as _)].into())))
    }
}

impl CatalogProvider for Catalog {
    fn schema_names(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    fn schema(&self, name: &str) -> Option<Arc<dyn SchemaProvider>> {
        self.0.read().get(name).cloned()
    }

    fn register_schema(&self, name: &str, schema: Arc<dyn SchemaProvider>) -> Result<Option<Arc<dyn SchemaProvider>>> {
        Ok(self.0.write().insert(name.into(), schema))
    }
}
