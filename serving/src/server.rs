//! The `[http]` section, the routes, and serving them.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::routing::{get, post, put};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use weir_ingest::access::{Scope, Tokens};
use weir_ingest::listen::{Endpoint, TlsConfig};
use weir_ingest::{Result, Source};

use crate::error::Error;
use crate::gate::{Gate, guard};
use crate::{
    App, Services, alerts, components, console, control, definitions, devices, edges, events, jobs, map, monitor,
    openapi, query, streams, trial, views,
};

/// How long a stopping server lets requests finish.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpConfig {
    /// `host:port`. Default: `"127.0.0.1:8080"`.
    listen: Option<String>,
    /// As for a source. Default: none.
    tls: Option<TlsConfig>,
    /// Further host names under which the server is asked. Default: `[]`.
    hosts: Vec<String>,
    /// Other sites whose pages may call it, such as `"https://wall.example"`. Default: `[]`.
    origins: Vec<String>,
    /// Tiles under the [console](console.md)'s areas. The viewer's browser fetches them. Default: none.
    basemap: Option<console::Basemap>,
    /// As for a source. Default: 16384.
    max_connections: Option<usize>,
}

/// A listener that is ready to start.
pub struct Server {
    endpoint: Endpoint,
    gate: Gate,
    role: Role,
    basemap: Option<console::Basemap>,
}

enum Role {
    Api,
    Commands,
    Source(Arc<Source>),
}

impl Server {
    /// The API that users call. Paths are relative to `base`.
    pub fn public(config: &HttpConfig, base: &Path, tokens: Tokens) -> Result<Self> {
        if config.basemap.as_ref().is_some_and(|basemap| basemap.origin().is_none()) {
            return Err(weir_ingest::Error::Config(
                "the `url` of `basemap` is like https://tiles.example.org/{z}/{x}/{y}.png".into(),
            ));
        }
        let listen = config.listen.as_deref().unwrap_or("127.0.0.1:8080");
        let endpoint = Endpoint::new(listen, !tokens.is_empty(), None, "add a [tokens.NAME] section")?;
        let endpoint = endpoint.with_limit(config.max_connections).with_tls(config.tls.as_ref(), base)?;
        Ok(Self::new(endpoint, config, tokens, Role::Api))
    }

    /// The API for Weir's own commands: on a free loopback port, and only for holders of `secret`.
    pub fn private(secret: &str) -> Result<Self> {
        let endpoint = Endpoint::new("127.0.0.1:0", true, None, "")?;
        Ok(Self::new(endpoint, &HttpConfig::default(), Tokens::single(secret, Scope::Admin, None), Role::Commands))
    }

    /// The API for one run of a job's program: on a free loopback port, for reading `tables`, or all.
    pub fn for_job(secret: &str, tables: Option<Vec<String>>) -> Result<Self> {
        let endpoint = Endpoint::new("127.0.0.1:0", true, None, "")?;
        Ok(Self::new(endpoint, &HttpConfig::default(), Tokens::single(secret, Scope::Read, tables), Role::Api))
    }

    /// A source's own listener, if it takes HTTP. It answers to the same hosts and origins as the API.
    pub fn for_source(source: &Arc<Source>, config: &HttpConfig, tokens: &Tokens) -> Option<Self> {
        Some(Self::new(source.http()?.clone(), config, tokens.clone(), Role::Source(source.clone())))
    }

    fn new(endpoint: Endpoint, config: &HttpConfig, tokens: Tokens, role: Role) -> Self {
        let gate = Gate {
            tokens,
            hosts: config.hosts.iter().cloned().chain([endpoint.host.clone()]).collect(),
            origins: config.origins.clone(),
            on_loopback: endpoint.address.ip().is_loopback(),
            for_devices: matches!(role, Role::Source(_)),
        };
        Self { endpoint, gate, role, basemap: config.basemap.clone() }
    }

    pub fn scheme(&self) -> &'static str {
        if self.endpoint.has_tls() { "https" } else { "http" }
    }

    /// Serves in `tasks` until `stop`, and returns the address.
    pub fn start(self, services: Arc<Services>, tasks: &TaskTracker, stop: CancellationToken) -> Result<SocketAddr> {
        let app = App {
            services,
            basemap: self.basemap,
            bodies: Default::default(),
            latest: Default::default(),
            scans: Semaphore::new(2),
            stop: stop.clone(),
        };
        let routes = match self.role {
            Role::Api => routes(),
            Role::Commands => routes().merge(control::routes()),
            Role::Source(source) => {
                let source = (source.inlet(&app.ingest)?, source.plan.clone());
                Router::new().fallback(move |app, grant, request| devices::receive(source.clone(), app, grant, request))
            }
        };
        let routes =
            routes.layer(axum::middleware::from_fn_with_state(Arc::new(self.gate), guard)).with_state(Arc::new(app));
        let listener = self.endpoint.bind()?;
        let address = listener.endpoint.address;
        listener.serve(tasks, stop.clone(), refusal, move |connection| {
            let (service, stop) = (TowerToHyperService::new(routes.clone()), stop.clone());
            async move {
                let mut http = hyper::server::conn::http1::Builder::new();
                let served = http.timer(TokioTimer::new()).serve_connection(TokioIo::new(connection), service);
                let mut served = std::pin::pin!(served);
                // A connection's errors are its client's to see.
                if stop.run_until_cancelled(served.as_mut()).await.is_none() {
                    served.as_mut().graceful_shutdown();
                    let _ = tokio::time::timeout(GRACE, served).await;
                }
            }
        });
        Ok(address)
    }
}

fn routes() -> Router<Arc<App>> {
    let lost = |status, uri: Uri, problem| {
        Error(status, format!("{problem} {}; the routes are {}", uri.path(), openapi::routes().join(", ")))
    };
    let defined = || put(definitions::change).delete(definitions::change);
    Router::new()
        .route("/", get(console::file))
        .route("/console/{file}", get(console::file))
        .route("/v1/about", get(console::about))
        .route("/openapi.json", get(openapi::document))
        .route("/docs", get(async || axum::response::Redirect::permanent("docs/")))
        .route("/docs/", get(openapi::page))
        .route("/docs/{file}", get(openapi::page))
        .route("/health", get(monitor::health))
        .route("/metrics", get(monitor::metrics))
        .route("/v1/sql", post(query::post))
        .route("/v1/streams", get(definitions::streams))
        .route("/v1/streams/{stream}", defined().post(streams::write).get(streams::write))
        .route("/v1/sources", get(definitions::sources))
        .route("/v1/sources/{source}", defined())
        .route("/v1/views", get(definitions::views))
        .route("/v1/views/{view}", defined().get(views::any))
        .route("/v1/views/{view}/events", get(events::follow))
        .route("/v1/views/{view}/map", get(map::get))
        .route("/v1/traffic/{view}", get(views::traffic))
        .route("/v1/jobs", get(jobs::list))
        .route("/v1/jobs/{job}", defined())
        .route("/v1/jobs/{job}/run", post(jobs::run))
        .route("/v1/jobs/{job}/pairs", get(jobs::pairs))
        .route("/v1/views/{view}/try", post(trial::run))
        .route("/v1/rules", get(definitions::rules))
        .route("/v1/rules/{rule}", defined())
        .route("/v1/rules/{rule}/try", post(trial::run))
        .route("/v1/alerts", get(alerts::active))
        .route("/v1/alerts/{action}", post(alerts::act))
        .route("/v1/sinks", get(definitions::sinks))
        .route("/v1/sinks/{sink}", defined())
        .route("/v1/functions", get(definitions::functions))
        .route("/v1/functions/{function}", defined())
        .route("/v1/components", get(components::list))
        .route("/v1/components/{action}", post(components::steer))
        .route(weir_edge::ROUTE, post(edges::receive))
        .route("/v1/reload", post(definitions::reload))
        .method_not_allowed_fallback(async move |uri| {
            lost(StatusCode::METHOD_NOT_ALLOWED, uri, "that method does not apply to")
        })
        .fallback(async move |uri| lost(StatusCode::NOT_FOUND, uri, "there is no route"))
        .layer(axum::middleware::map_response(crate::error::in_one_shape))
}

fn refusal(reason: &str) -> Vec<u8> {
    let body = serde_json::json!({ "error": reason }).to_string();
    let head = "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close";
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}
