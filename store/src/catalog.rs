//! The SQLite catalog: which tables and files exist, and how far the log has been flushed.

use std::path::Path;
use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, Step};
use crate::error::{At, check_version};
use crate::{DataFile, FORMAT_VERSION, Place, Position, Result, TableKind, TableSpec};

pub(crate) const FILE: &str = "catalog.sqlite";

const SCHEMA: &str = "
    CREATE TABLE tables (name TEXT PRIMARY KEY, role TEXT NOT NULL, schema BLOB NOT NULL, horizon INTEGER) STRICT;
    CREATE TABLE files (
        path TEXT PRIMARY KEY, remote INTEGER NOT NULL, name TEXT NOT NULL, rows INTEGER NOT NULL,
        bytes INTEGER NOT NULL, start_time INTEGER NOT NULL, end_time INTEGER NOT NULL,
        first_position INTEGER NOT NULL, last_position INTEGER NOT NULL, sorted INTEGER NOT NULL,
        written INTEGER NOT NULL, decoded INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE garbage (path TEXT, remote INTEGER, PRIMARY KEY (path, remote)) STRICT;
    CREATE TABLE checkpoints (name TEXT, day INTEGER, state BLOB NOT NULL, PRIMARY KEY (name, day)) STRICT;
    CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    CREATE TABLE log (flushed INTEGER NOT NULL) STRICT;
    INSERT INTO log VALUES (0);
";

/// What a table's schema does not say of it. The catalog and each Parquet file hold this as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Role {
    pub kind: TableKind,
    pub key: Vec<usize>,
    pub time: Option<usize>,
}

impl Role {
    pub(crate) fn of(spec: &TableSpec) -> Self {
        Self { kind: spec.kind, key: spec.key.clone(), time: spec.time }
    }

    pub(crate) fn spec(self, name: &str, schema: arrow::datatypes::SchemaRef) -> TableSpec {
        TableSpec { key: self.key, ..TableSpec::new(name, self.kind, schema, self.time) }
    }
}

/// One change of the catalog.
pub(crate) enum Edit<'a> {
    Table(&'a TableSpec),
    /// Retention has removed the table's rows before this time.
    Horizon(&'a str, i64),
    Add(&'a DataFile),
    /// The file is no longer part of its table, and is garbage.
    Retire(&'a DataFile),
    /// The file is about to appear in the archive, and is garbage until it is added.
    Announce(&'a DataFile),
    Deleted(&'a str, Place),
    Flushed(Position),
    Checkpoint(&'a str, i64, &'a [u8]),
    DropCheckpoints(&'a str),
    Note(&'a str, &'a str),
}

/// SQLite would take an empty file for a new catalog.
pub(crate) fn exists(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

pub(crate) struct Catalog {
    disk: Arc<dyn Disk>,
    db: Connection,
}

impl Catalog {
    pub(crate) fn open(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        db.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        let version: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        check_version(path.display(), version)?;
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
        if version == 0 {
            db.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT"))?;
        }
        Ok(Self { disk, db })
    }

    /// Applies all of the edits, durably, or none.
    pub(crate) fn commit<'a>(&mut self, edits: impl IntoIterator<Item = Edit<'a>>) -> Result<()> {
        let transaction = self.db.unchecked_transaction()?;
        edits.into_iter().try_for_each(|edit| self.apply(edit))?;
        let mut transaction = Some(transaction);
        let mut commit = || transaction.take().map_or(Ok(()), |it| it.commit().map_err(io_error));
        self.disk.perform(Step::Commit, &mut commit).at(Path::new(FILE))
    }

    fn apply(&self, edit: Edit) -> Result<()> {
        let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| -> Result<()> {
            Ok(self.db.prepare_cached(sql)?.execute(values).map(drop)?)
        };
        match edit {
            Edit::Table(spec) => {
                let schema = StreamWriter::try_new(Vec::new(), &spec.schema)?.into_inner()?;
                run(
                    "INSERT INTO tables VALUES (?1, ?2, ?3, NULL) ON CONFLICT DO UPDATE SET role = ?2, schema = ?3",
                    params![spec.name, serde_json::to_string(&Role::of(spec))?, schema],
                )
            }
            Edit::Horizon(table, time) => run("UPDATE tables SET horizon = ? WHERE name = ?", params![time, table]),
            Edit::Add(file) => {
                let DataFile { path, place, table, rows, bytes, times, positions, sorted, written, decoded } = file;
                let [rows, bytes, decoded, first, last] =
                    [rows, bytes, decoded, positions.start(), positions.end()].map(|n| *n as i64);
                let remote = *place == Place::Remote;
                self.apply(Edit::Deleted(path, *place))?;
                run(
                    "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    params![
                        path,
                        remote,
                        table,
                        rows,
                        bytes,
                        times.start,
                        times.end,
                        first,
                        last,
                        sorted,
                        written,
                        decoded
                    ],
                )
            }
            Edit::Retire(file) => {
                run("DELETE FROM files WHERE path = ?", params![file.path])?;
                self.apply(Edit::Announce(file))
            }
            Edit::Announce(file) => {
                run("INSERT OR IGNORE INTO garbage VALUES (?, ?)", params![file.path, file.place == Place::Remote])
            }
            Edit::Deleted(path, place) => {
                run("DELETE FROM garbage WHERE path = ? AND remote = ?", params![path, place == Place::Remote])
            }
            Edit::Flushed(position) => run("UPDATE log SET flushed = ?", params![position as i64]),
            Edit::Checkpoint(view, day, state) => {
                run("REPLACE INTO checkpoints VALUES (?, ?, ?)", params![view, day, state])
            }
            Edit::DropCheckpoints(view) => run("DELETE FROM checkpoints WHERE name = ?", params![view]),
            Edit::Note(name, value) => run("REPLACE INTO notes VALUES (?, ?)", params![name, value]),
        }
    }

    fn rows<T>(
        &self,
        sql: &str,
        values: &[&dyn rusqlite::ToSql],
        read: impl FnMut(&rusqlite::Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.db.prepare_cached(sql)?.query_and_then(values, read)?.collect()
    }

    /// Every table, with its horizon.
    pub(crate) fn tables(&self) -> Result<Vec<(TableSpec, Option<i64>)>> {
        self.rows("SELECT name, role, schema, horizon FROM tables", &[], |row| {
            let (name, role, schema, horizon): (String, String, Vec<u8>, _) = row.try_into()?;
            let schema = StreamReader::try_new(&schema[..], None)?.schema();
            Ok((serde_json::from_str::<Role>(&role)?.spec(&name, schema), horizon))
        })
    }

    pub(crate) fn files(&self) -> Result<Vec<DataFile>> {
        self.rows("SELECT * FROM files ORDER BY rowid", &[], |row| {
            let count = |column| row.get::<_, i64>(column).map(|count| count as u64);
            Ok(DataFile {
                path: row.get(0)?,
                place: place(row.get(1)?),
                table: row.get(2)?,
                rows: count(3)?,
                bytes: count(4)?,
                times: row.get(5)?..row.get(6)?,
                positions: count(7)?..=count(8)?,
                sorted: row.get(9)?,
                written: row.get(10)?,
                decoded: count(11)?,
            })
        })
    }

    pub(crate) fn garbage(&self) -> Result<Vec<(String, Place)>> {
        self.rows("SELECT path, remote FROM garbage", &[], |row| Ok((row.get(0)?, place(row.get(1)?))))
    }

    pub(crate) fn flushed(&self) -> Result<Position> {
        Ok(self.db.query_row("SELECT flushed FROM log", [], |row| row.get::<_, i64>(0))? as Position)
    }

    pub(crate) fn note(&self, name: &str) -> Result<Option<String>> {
        Ok(self.db.query_row("SELECT value FROM notes WHERE name = ?", [name], |row| row.get(0)).optional()?)
    }

    /// A view's latest checkpoint of a day that starts before `before`.
    pub(crate) fn checkpoint(&self, view: &str, before: i64) -> Result<Option<(i64, Vec<u8>)>> {
        let sql = "SELECT day, state FROM checkpoints WHERE name = ? AND day < ? ORDER BY day DESC LIMIT 1";
        Ok(self.rows(sql, params![view, before], |row| Ok(row.try_into()?))?.pop())
    }

    pub(crate) fn next_checkpoint(&self, view: &str, from: i64) -> Result<Option<i64>> {
        let sql = "SELECT day FROM checkpoints WHERE name = ? AND day >= ? ORDER BY day LIMIT 1";
        Ok(self.rows(sql, params![view, from], |row| Ok(row.get(0)?))?.pop())
    }

    pub(crate) fn copy_to(&self, path: &Path) -> Result<()> {
        Ok(self.db.execute("VACUUM INTO ?", [path.to_string_lossy()]).map(drop)?)
    }
}

fn io_error(error: rusqlite::Error) -> std::io::Error {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => std::io::ErrorKind::StorageFull.into(),
        _ => std::io::Error::other(error),
    }
}

fn place(remote: bool) -> Place {
    if remote { Place::Remote } else { Place::Local }
}
