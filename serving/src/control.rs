//! The routes that only Weir's own commands reach.

use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};
use weir_batch::Verdict;
use weir_store::RangeSet;

use crate::error::Result;
use crate::{App, State, imports};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/control/import/{stream}", post(imports::import))
        .route("/control/replay/{stream}", post(imports::replay))
        .route("/control/replayed/{stream}", post(imports::replayed))
        .route("/control/review/{stream}", post(imports::review))
        .route("/control/pending", post(pending))
        .route("/control/settle", post(settle))
        .route("/control/frozen", post(frozen))
        .route("/control/verify", post(verify))
        .route("/control/compact", post(compact))
        .route("/control/backup", post(backup))
}

async fn attended<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn() -> bool) -> weir_store::Result<T> + Send + 'static,
) -> Result<Json<T>> {
    crate::while_wanted(work).await.map(Json)
}

async fn settle(app: State) -> Result<Json<bool>> {
    attended(move |gone| app.corrector.settle(gone)).await
}

/// The microseconds of event time that await the batch layer, summed over the views.
async fn pending(app: State) -> Result<Json<i64>> {
    attended(move |_| {
        let (snapshot, statuses) = app.speed.snapshot(|_| false)?;
        let mut total = 0;
        for status in statuses {
            let streams = status.view.streams.iter().filter_map(|stream| snapshot.table(stream).ok());
            let input: RangeSet = streams.flat_map(|table| table.parts()).map(|part| part.times().clone()).collect();
            total += status
                .pending
                .iter()
                .flat_map(|range| input.within(&range).iter().collect::<Vec<_>>())
                .map(|it| it.end - it.start)
                .sum::<i64>();
        }
        Ok(total)
    })
    .await
}

/// For each view, the rows so far that fell in frozen time.
async fn frozen(app: State) -> Result<Json<Vec<(String, u64)>>> {
    attended(move |_| {
        Ok(app.speed.snapshot(|_| false)?.1.iter().map(|it| (it.view.name.clone(), it.frozen_rows)).collect())
    })
    .await
}

async fn verify(app: State) -> Result<Json<Vec<Verdict>>> {
    attended(move |gone| weir_batch::verify(&app.speed, gone)).await
}

/// Returns the number of files afterwards.
async fn compact(app: State) -> Result<Json<usize>> {
    attended(move |gone| {
        let store = app.speed.store();
        store.flush()?;
        app.speed.commit()?;
        let began = store.clock().now();
        while !gone() && store.compact(Some(began))? {
            store.sweep()?;
        }
        Ok(store.snapshot().tables().map(|table| table.files.len()).sum())
    })
    .await
}

async fn backup(app: State, Json(target): Json<PathBuf>) -> Result<Json<usize>> {
    attended(move |_| app.speed.commit().and_then(|()| app.speed.store().backup(&target))).await
}
