//! Arrow Flight SQL. It keeps nothing between calls: a handle or a ticket holds its query and parameters, and every
//! call brings its token.

use std::pin::Pin;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::*;
use arrow_flight::{
    Action, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse, IpcMessage, SchemaAsIpc,
    Ticket,
};
use axum::http::StatusCode;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prost::Message;
use tonic::{Code, Request, Response, Status, Streaming};
use weir_ingest::access::Tokens;
use weir_ingest::listen::{Connection, HANDSHAKE};
use weir_sql::{Output, Renderer};

use crate::Services;
use crate::access::Reader;
use crate::error::Error;

const CATALOG: &str = "weir";
const SCHEMA: &str = "public";

type Result<T> = std::result::Result<T, Status>;
type Data = Response<<Server as FlightService>::DoGetStream>;
type Info = Result<Response<FlightInfo>>;
type Asked = Request<FlightDescriptor>;

pub(crate) struct Server {
    pub services: Arc<Services>,
    pub tokens: Tokens,
}

#[derive(Message)]
struct Handle {
    #[prost(string, tag = "1")]
    text: String,
    /// An Arrow stream of one row, or nothing.
    #[prost(bytes = "vec", tag = "2")]
    parameters: Vec<u8>,
}

impl Handle {
    fn read(bytes: Bytes) -> Result<Self> {
        Self::decode(bytes).map_err(|_| Status::invalid_argument("that handle or ticket is not from this server"))
    }

    fn of(text: String) -> Bytes {
        Self { text, parameters: Vec::new() }.encode_to_vec().into()
    }
}

impl Server {
    pub(crate) async fn serve(self: Arc<Self>, connection: Connection) {
        let service = TowerToHyperService::new(FlightServiceServer::from_arc(self));
        let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        http.timer(TokioTimer::new()).keep_alive_interval(6 * HANDSHAKE).max_concurrent_streams(32);
        // A connection's errors are its client's to see.
        let _ = http.serve_connection(TokioIo::new(connection), service).await;
    }

    fn secret<T>(request: &Request<T>) -> Option<Vec<u8>> {
        crate::gate::secret_in(request.metadata().get("authorization")?.to_str().ok()?, true)
    }

    fn reader<T>(&self, request: &Request<T>) -> Result<Reader> {
        Ok(Reader::new(&self.services, self.tokens.grant(Self::secret(request).as_deref()))?)
    }

    /// Says to come back with `ticket`. The schema is given with the rows.
    fn info(&self, ticket: impl ProstMessageExt, request: Asked) -> Info {
        self.reader(&request)?;
        let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(ticket.as_any().encode_to_vec()));
        Ok(Response::new(FlightInfo::new().with_endpoint(endpoint).with_descriptor(request.into_inner())))
    }

    async fn run(&self, handle: Bytes, request: Request<Ticket>) -> Result<Data> {
        let (reader, Handle { text, parameters }) = (self.reader(&request)?, Handle::read(handle)?);
        let mut query = weir_sql::Request::from(text.as_str());
        if !parameters.is_empty() {
            // A ticket comes from the client, so its lengths are not trusted with an allocation.
            let row = arrow::ipc::reader::StreamDecoder::new().decode(&mut parameters.into()).map_err(invalid)?;
            query.parameters = row.unwrap_or(query.parameters);
        }
        let rows = reader.query(&query).await?;
        Ok(data(rows.schema.clone(), rows.into_stream().map_err(|error| Status::from(Error::from(error)).into())))
    }

    fn list(&self, request: &Request<Ticket>, rows: std::result::Result<RecordBatch, FlightError>) -> Result<Data> {
        let rows = self.reader(request).and(Ok(rows?))?;
        Ok(data(rows.schema(), futures::stream::iter([Ok(rows)])))
    }
}

fn data(
    schema: SchemaRef,
    batches: impl Stream<Item = std::result::Result<RecordBatch, FlightError>> + Send + 'static,
) -> Data {
    Response::new(FlightDataEncoderBuilder::new().with_schema(schema).build(batches).map_err(Status::from).boxed())
}

fn encode(schema: &Schema) -> Result<Bytes> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &Default::default())).map_err(invalid)?.0)
}

fn invalid(error: ArrowError) -> Status {
    Status::invalid_argument(error.to_string())
}

impl From<Error> for Status {
    fn from(Error(status, message): Error) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => Code::Unauthenticated,
            StatusCode::FORBIDDEN => Code::PermissionDenied,
            StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
            _ if status.is_server_error() => Code::Internal,
            _ => Code::InvalidArgument,
        };
        // It travels in a header, whose length clients limit.
        Self::new(code, message.chars().take(2000).collect::<String>())
    }
}

#[async_trait::async_trait]
impl FlightSqlService for Server {
    type FlightService = Self;

    async fn do_handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Result<Response<Pin<Box<dyn Stream<Item = Result<HandshakeResponse>> + Send>>>> {
        self.reader(&request)?;
        let mut response = Response::new(futures::stream::iter([Ok(HandshakeResponse::default())]).boxed());
        let bearer =
            [b"Bearer ".to_vec(), Self::secret(&request).filter(|secret| !secret.is_empty()).unwrap_or(b"none".into())]
                .concat();
        response.metadata_mut().insert(
            "authorization",
            bearer.try_into().map_err(|_| Status::invalid_argument("that token cannot be a header"))?,
        );
        Ok(response)
    }

    async fn get_flight_info_statement(&self, query: CommandStatementQuery, request: Asked) -> Info {
        self.info(TicketStatementQuery { statement_handle: Handle::of(query.query) }, request)
    }

    async fn do_get_statement(&self, ticket: TicketStatementQuery, request: Request<Ticket>) -> Result<Data> {
        self.run(ticket.statement_handle, request).await
    }

    async fn do_action_create_prepared_statement(
        &self,
        query: ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult> {
        let description = self.reader(&request)?.describe(&query.query.as_str().into()).await?;
        let (dataset_schema, parameter_schema) = (encode(&description.columns)?, encode(&description.parameters)?);
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle: Handle::of(query.query),
            dataset_schema,
            parameter_schema,
        })
    }

    async fn do_put_prepared_statement_query(
        &self,
        query: CommandPreparedStatementQuery,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<DoPutPreparedStatementResult> {
        self.reader(&request)?;
        let mut batches = FlightRecordBatchStream::new_from_flight_data(request.into_inner().map_err(Into::into));
        let row = match (batches.try_next().await?, batches.try_next().await?) {
            (Some(row), None) if row.num_rows() == 1 => row,
            (None, _) => return Ok(DoPutPreparedStatementResult::default()),
            _ => return Err(Status::invalid_argument("a query takes one row of parameters")),
        };
        // Drivers name the columns as they please, so each goes by its place as well.
        let named =
            row.schema_ref().fields().iter().map(|field| field.name().clone()).zip(row.columns().iter().cloned());
        let columns = (1..)
            .map(|number: usize| number.to_string())
            .zip(row.columns().iter().cloned())
            .chain(named.filter(|(name, _)| name.parse::<usize>().is_err()));
        let parameters = Renderer::whole(Output::Arrow, &RecordBatch::try_from_iter(columns).map_err(invalid)?)
            .map_err(Error::from)?;
        let handle = Handle { parameters, ..Handle::read(query.prepared_statement_handle)? };
        Ok(DoPutPreparedStatementResult { prepared_statement_handle: Some(handle.encode_to_vec().into()) })
    }

    async fn get_flight_info_prepared_statement(&self, query: CommandPreparedStatementQuery, request: Asked) -> Info {
        self.info(query, request)
    }

    async fn do_get_prepared_statement(
        &self,
        query: CommandPreparedStatementQuery,
        request: Request<Ticket>,
    ) -> Result<Data> {
        self.run(query.prepared_statement_handle, request).await
    }

    async fn do_action_close_prepared_statement(
        &self,
        _: ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<()> {
        Ok(())
    }

    async fn do_put_statement_update(
        &self,
        _: CommandStatementUpdate,
        _: Request<PeekableFlightDataStream>,
    ) -> Result<i64> {
        Err(Status::invalid_argument("SQL is read-only"))
    }

    async fn get_flight_info_catalogs(&self, query: CommandGetCatalogs, request: Asked) -> Info {
        self.info(query, request)
    }

    async fn do_get_catalogs(&self, query: CommandGetCatalogs, request: Request<Ticket>) -> Result<Data> {
        let mut list = query.into_builder();
        list.append(CATALOG);
        self.list(&request, list.build())
    }

    async fn get_flight_info_schemas(&self, query: CommandGetDbSchemas, request: Asked) -> Info {
        self.info(query, request)
    }

    async fn do_get_schemas(&self, query: CommandGetDbSchemas, request: Request<Ticket>) -> Result<Data> {
        let mut list = query.into_builder();
        list.append(CATALOG, SCHEMA);
        self.list(&request, list.build())
    }

    async fn get_flight_info_tables(&self, query: CommandGetTables, request: Asked) -> Info {
        self.info(query, request)
    }

    async fn do_get_tables(&self, query: CommandGetTables, request: Request<Ticket>) -> Result<Data> {
        let (snapshot, mut list) = (self.reader(&request)?.tables("").await?, query.into_builder());
        snapshot
            .tables()
            .try_for_each(|table| list.append(CATALOG, SCHEMA, &table.spec.name, "TABLE", &table.spec.schema))?;
        self.list(&request, list.build())
    }

    async fn get_flight_info_table_types(&self, query: CommandGetTableTypes, request: Asked) -> Info {
        self.info(query, request)
    }

    async fn do_get_table_types(&self, query: CommandGetTableTypes, request: Request<Ticket>) -> Result<Data> {
        let mut list = query.into_builder();
        list.append("TABLE");
        self.list(&request, list.build())
    }

    async fn get_flight_info_sql_info(&self, query: CommandGetSqlInfo, request: Asked) -> Info {
        self.info(query, request)
    }

    async fn do_get_sql_info(&self, query: CommandGetSqlInfo, request: Request<Ticket>) -> Result<Data> {
        let mut facts = SqlInfoDataBuilder::new();
        facts.append(SqlInfo::FlightSqlServerName, "Weir");
        facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
        facts.append(SqlInfo::FlightSqlServerReadOnly, true);
        facts.append(SqlInfo::FlightSqlServerSql, true);
        facts.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
        facts.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
        self.list(&request, query.into_builder(&facts.build()?).build())
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
