//! One client's statements, by the simple and the extended protocol.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{SinkExt, StreamExt};
use pgwire::api::Type;
use pgwire::api::portal::Format;
use pgwire::messages::data::{DataRow, NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Parse, ParseComplete, PortalSuspended, TARGET_TYPE_BYTE_PORTAL,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use pgwire::messages::startup::ParameterStatus;
use tokio::sync::Notify;
use weir_sql::script::statements;
use weir_sql::{Request, Rows, Zone, ZoneChange};
use weir_store::time::Span;

use super::control::{self, Control};
use super::values::{self, Layout};
use super::zone::SessionZone;
use super::{Answer, Message, Socket, code, complaint};
use crate::access::Reader;
use crate::blocking;
use crate::error::{Error, Result};

/// The most that a session's prepared statements take, each counted as at least a kibibyte.
const STATEMENT_BYTES: usize = 8 << 20;
const MAX_PORTALS: usize = 8;

#[derive(Clone, Default)]
struct Statement {
    text: Arc<str>,
    /// Its tokens, if it is no query. It is empty if there are none.
    control: Option<Arc<[String]>>,
    declared: Vec<Option<Type>>,
    /// What the client has been told that it takes and gives, which must then hold.
    described: Option<(Vec<Type>, arrow::datatypes::SchemaRef)>,
}

impl Statement {
    fn new(statement: &weir_sql::script::Statement) -> Result<Self> {
        let control = control::read(&statement.words)?.map(|_| statement.words.as_slice().into());
        Ok(Self { text: statement.text.into(), control, ..Self::default() })
    }
}

/// A statement with its parameters.
struct Portal {
    statement: Statement,
    parameters: RecordBatch,
    format: Format,
    running: Option<Running>,
}

struct Running {
    /// `None` once they have ended.
    rows: Option<Rows>,
    layout: Arc<Layout>,
    unsent: std::vec::IntoIter<DataRow>,
}

pub(super) struct Session {
    reader: Reader,
    statements: HashMap<String, Statement>,
    portals: HashMap<String, Portal>,
    in_transaction: bool,
    timeout: Option<Span>,
    zone: SessionZone,
    /// The zone that the client was last told.
    reported_zone: Zone,
}

impl Session {
    pub(super) fn new(reader: Reader, zone: SessionZone) -> Self {
        Self {
            reader,
            statements: HashMap::new(),
            portals: HashMap::new(),
            in_transaction: false,
            timeout: None,
            reported_zone: zone.get_current(),
            zone,
        }
    }

    pub(super) async fn converse(mut self, socket: &mut Socket, cancelled: &Notify) -> Result<()> {
        let mut has_failed = false;
        self.be_ready(socket).await?;
        while let Some(message) = socket.next().await.transpose()? {
            let ends_a_round = matches!(message, Message::Query(_) | Message::Sync(_));
            if matches!(message, Message::Terminate(_)) {
                break;
            }
            // After an error, the rest of the round is passed over.
            if !has_failed {
                let problem = tokio::select! {
                    outcome = self.handle(socket, message) => outcome.err().map(|error| complaint("ERROR", code(&error), &error.1)),
                    () = cancelled.notified() => Some(complaint("ERROR", "57014", "the query was cancelled")),
                };
                if let Some(problem) = problem {
                    (has_failed, self.portals) = (true, HashMap::new());
                    socket.send(problem).await?;
                }
            }
            if ends_a_round {
                if !self.in_transaction {
                    self.zone.end_transaction(!has_failed);
                }
                has_failed = false;
                self.be_ready(socket).await?;
            }
        }
        Ok(())
    }

    async fn be_ready(&mut self, socket: &mut Socket) -> Result<()> {
        self.portals.retain(|_, _| self.in_transaction);
        let zone = self.zone.get_current();
        if std::mem::replace(&mut self.reported_zone, zone) != zone {
            socket.feed(Answer::ParameterStatus(ParameterStatus::new("TimeZone".into(), zone.to_string()))).await?;
        }
        let status = if self.in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        Ok(socket.send(Answer::ReadyForQuery(ReadyForQuery::new(status))).await?)
    }

    async fn handle(&mut self, socket: &mut Socket, message: Message) -> Result<()> {
        let answer = match message {
            Message::Query(query) => return self.run_script(socket, &query.query).await,
            Message::Parse(parse) => self.prepare(parse).map(|()| Answer::ParseComplete(ParseComplete::new()))?,
            Message::Bind(bind) => self.bind(&bind).map(|()| Answer::BindComplete(BindComplete::new()))?,
            Message::Describe(it) if it.target_type == TARGET_TYPE_BYTE_PORTAL => {
                self.describe_portal(&it.name.unwrap_or_default()).await?
            }
            Message::Describe(it) => self.describe_statement(socket, &it.name.unwrap_or_default()).await?,
            Message::Execute(it) => self.execute(socket, &it.name.unwrap_or_default(), it.max_rows).await?,
            Message::Close(it) => {
                match it.target_type {
                    TARGET_TYPE_BYTE_PORTAL => drop(self.portals.remove(&it.name.unwrap_or_default())),
                    _ => drop(self.statements.remove(&it.name.unwrap_or_default())),
                }
                Answer::CloseComplete(CloseComplete::new())
            }
            Message::Flush(_) => return Ok(socket.flush().await?),
            _ => return Ok(()),
        };
        Ok(socket.feed(answer).await?)
    }

    async fn run_script(&mut self, socket: &mut Socket, text: &str) -> Result<()> {
        let script = statements(text);
        if script.is_empty() {
            socket.feed(Answer::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
        }
        for statement in &script {
            let (statement, parameters) = (Statement::new(statement)?, values::declared_types(&[]));
            self.portals
                .insert(String::new(), Portal { statement, parameters, format: Format::UnifiedText, running: None });
            if let description @ Answer::RowDescription(_) = self.describe_portal("").await? {
                socket.feed(description).await?;
            }
            let done = self.execute(socket, "", 0).await?;
            socket.feed(done).await?;
        }
        Ok(())
    }

    fn prepare(&mut self, parse: Parse) -> Result<()> {
        let statement = match &statements(&parse.query)[..] {
            [] => Statement { control: Some([].into()), ..Statement::default() },
            [statement] => Statement::new(statement)?,
            _ => return Err(Error::bad_request("a prepared statement is one statement")),
        };
        let name = parse.name.unwrap_or_default();
        self.statements.remove(&name);
        if self.statements.values().chain([&statement]).map(|it| it.text.len().max(1024)).sum::<usize>()
            > STATEMENT_BYTES
        {
            return Err(Error::bad_request("the session's prepared statements pass the limit of 8 MiB; close some"));
        }
        let declared =
            parse.type_oids.iter().map(|&oid| Type::from_oid(oid).filter(|kind| *kind != Type::UNKNOWN)).collect();
        self.statements.insert(name, Statement { declared, ..statement });
        Ok(())
    }

    fn statement(&mut self, name: &str) -> Result<&mut Statement> {
        self.statements.get_mut(name).ok_or_else(|| Error::not_found("prepared statement", name))
    }

    fn bind(&mut self, bind: &Bind) -> Result<()> {
        let (statement, name) =
            (self.statement(bind.statement_name.as_deref().unwrap_or_default())?.clone(), bind.portal_name.clone());
        let described = statement.described.as_ref().map_or(&[][..], |(types, _)| types);
        let (parameters, format) = values::parameters(bind, &statement.declared, described)?;
        self.portals.retain(|_, portal| portal.running.as_ref().is_none_or(|running| running.rows.is_some()));
        self.portals.insert(name.unwrap_or_default(), Portal { statement, parameters, format, running: None });
        match self.portals.len() {
            ..=MAX_PORTALS => Ok(()),
            _ => Err(Error::bad_request(format!(
                "the session has more than the limit of {MAX_PORTALS} unfinished results"
            ))),
        }
    }

    fn request(&self, statement: &Statement, parameters: RecordBatch) -> Request {
        let timeout = self.timeout.filter(|own| own.0 < self.reader.services.sql.limits.timeout.0);
        Request {
            parameters,
            postgres: true,
            zone: Some(self.zone.get_current()),
            timeout: timeout.map(|own| (own, "`statement_timeout`")),
            ..(*statement.text).into()
        }
    }

    async fn describe_statement(&mut self, socket: &mut Socket, name: &str) -> Result<Answer> {
        let (statement, mut types, mut answer) =
            (self.statement(name)?.clone(), Vec::new(), Answer::NoData(NoData::new()));
        if statement.control.is_none() {
            let description =
                self.reader.describe(&self.request(&statement, values::declared_types(&statement.declared))).await?;
            types = values::parameter_types(&statement.declared, &description.parameters);
            answer = Answer::RowDescription(
                Layout::new(&description.columns, &Format::UnifiedText, self.zone.get_current())?.description(),
            );
            self.statement(name)?.described = Some((types.clone(), description.columns));
        }
        socket
            .feed(Answer::ParameterDescription(ParameterDescription::new(types.iter().map(Type::oid).collect())))
            .await?;
        Ok(answer)
    }

    /// Starts its query, if that has not been done. `None` if it is no query.
    async fn start(&mut self, name: &str) -> Result<Option<&mut Running>> {
        let mut portal = self.portals.remove(name).ok_or_else(|| Error::not_found("portal", name))?;
        if portal.running.is_none() && portal.statement.control.is_none() {
            let rows = self.reader.query(&self.request(&portal.statement, portal.parameters.clone())).await?;
            let promised = portal.statement.described.as_ref().map_or(&rows.schema, |(_, columns)| columns);
            if promised.fields().len() != rows.schema.fields().len() {
                return Err(Error::bad_request("the statement's columns have changed; prepare it again"));
            }
            let layout = Layout::new(promised, &portal.format, self.zone.get_current())?.into();
            portal.running = Some(Running { rows: Some(rows), layout, unsent: Default::default() });
        }
        Ok(self.portals.entry(name.into()).or_insert(portal).running.as_mut())
    }

    async fn describe_portal(&mut self, name: &str) -> Result<Answer> {
        Ok(self
            .start(name)
            .await?
            .map_or(Answer::NoData(NoData::new()), |it| Answer::RowDescription(it.layout.description())))
    }

    /// Sends up to `most` rows, or with 0 all, and returns the closing message.
    async fn execute(&mut self, socket: &mut Socket, name: &str, most: i32) -> Result<Answer> {
        let Some(running) = self.start(name).await? else {
            let words = self.portals.remove(name).and_then(|portal| portal.statement.control).unwrap_or_default();
            return self.control(&words);
        };
        let mut sent = 0u64;
        while most <= 0 || sent < most as u64 {
            if let Some(row) = running.unsent.next() {
                socket.feed(Answer::DataRow(row)).await?;
                sent += 1;
                continue;
            }
            let next = if let Some(rows) = &mut running.rows { rows.next().await? } else { None };
            let Some(batch) = next else {
                running.rows = None;
                return Ok(Answer::CommandComplete(CommandComplete::new(format!("SELECT {sent}"))));
            };
            let layout = running.layout.clone();
            running.unsent = blocking(move || layout.encode(&batch)).await?.into_iter();
        }
        Ok(Answer::PortalSuspended(PortalSuspended::new()))
    }

    fn control(&mut self, words: &[String]) -> Result<Answer> {
        let Some((control, tag)) = control::read(words)? else {
            return Ok(Answer::EmptyQueryResponse(EmptyQueryResponse::new()));
        };
        match control {
            Control::Begin => self.in_transaction = true,
            Control::Commit | Control::Rollback => {
                (self.in_transaction, self.portals) = (false, HashMap::new());
                self.zone.end_transaction(matches!(control, Control::Commit));
            }
            Control::Savepoint(name) => self.zone.add_savepoint(name),
            Control::RollbackTo(name) => self.zone.roll_back_to(&name),
            Control::Reset { closes_statements } => {
                self.statements.retain(|_, _| !closes_statements);
                self.timeout = None;
                self.zone.apply(ZoneChange { zone: None, is_local: false });
            }
            Control::Zone(change) => self.zone.apply(change),
            Control::Forget(name) => {
                self.statements.retain(|own, _| name.as_ref().is_some_and(|name| !own.eq_ignore_ascii_case(name)))
            }
            Control::Timeout(timeout) => self.timeout = timeout,
            Control::Nothing => {}
        }
        Ok(Answer::CommandComplete(CommandComplete::new(tag.into())))
    }
}
