//! The statements that drivers send around their queries. They change only their own session.

use weir_sql::{Zone, ZoneChange};
use weir_store::time::Span;

use crate::error::{Error, Result};

pub(super) enum Control {
    /// A transaction is only a state that is reported. Each query in it sees the latest rows.
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// `RESET ALL` or `DISCARD ALL`.
    Reset {
        closes_statements: bool,
    },
    Zone(ZoneChange),
    /// One prepared statement, or all.
    Forget(Option<String>),
    Timeout(Option<Span>),
    Nothing,
}

/// Settings that cannot change a result.
const HARMLESS: [&str; 9] = [
    "application_name",
    "characteristics",
    "client_min_messages",
    "default_transaction_isolation",
    "extra_float_digits",
    "idle_in_transaction_session_timeout",
    "jit",
    "lock_timeout",
    "transaction",
];

/// With the tag that confirms it. `None` for a query.
pub(super) fn read(words: &[String]) -> Result<Option<(Control, &'static str)>> {
    if let Some(change) = ZoneChange::parse(words)? {
        return Ok(Some((Control::Zone(change), if words[0] == "set" { "SET" } else { "RESET" })));
    }
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    Ok(Some(match words[..] {
        ["begin" | "start", ..] => (Control::Begin, "BEGIN"),
        ["commit" | "end", ..] => (Control::Commit, "COMMIT"),
        ["rollback", .., name] if words.contains(&"to") => (Control::RollbackTo(name.into()), "ROLLBACK"),
        ["rollback" | "abort", ..] => (Control::Rollback, "ROLLBACK"),
        ["savepoint", name] => (Control::Savepoint(name.into()), "SAVEPOINT"),
        ["release", ..] => (Control::Nothing, "RELEASE"),
        ["unlisten", _] => (Control::Nothing, "UNLISTEN"),
        ["close", "all"] => (Control::Nothing, "CLOSE CURSOR ALL"),
        ["discard", "all"] => (Control::Reset { closes_statements: true }, "DISCARD ALL"),
        ["deallocate", .., name] => (Control::Forget(Some(name.into()).filter(|name| name != "all")), "DEALLOCATE"),
        ["reset", "all"] => (Control::Reset { closes_statements: false }, "RESET"),
        ["reset", "statement_timeout"] => (Control::Timeout(None), "RESET"),
        ["reset", ..] => (Control::Nothing, "RESET"),
        ["set", "session" | "local", ref rest @ ..] | ["set", ref rest @ ..] => (set(rest)?, "SET"),
        ["copy", ..] => {
            return Err(Error::bad_request(
                "SQL is read-only, and has no COPY; use psql --csv, or `weir sql --output`",
            ));
        }
        ["declare", ..] => {
            return Err(Error::bad_request("named cursors are not supported; every result streams anyway"));
        }
        _ => return Ok(None),
    }))
}

fn set(words: &[&str]) -> Result<Control> {
    let (name, value) = match *words {
        ["names", value] => ("client_encoding", value),
        [name, "=" | "to", value, ..] | [name, value, ..] => (name, value),
        _ => return Err(Error::bad_request("SET takes a name and a value")),
    };
    let current = weir_sql::list_postgres_settings(Zone::Fixed(0)).find(|(known, _)| known.eq_ignore_ascii_case(name));
    let plain = |text: &str| text.to_lowercase().replace(['-', ' '], "").replace("unicode", "utf8");
    match (name, current) {
        ("statement_timeout", _) if ["0", "default"].contains(&value) => Ok(Control::Timeout(None)),
        ("statement_timeout", _) => {
            let span = value.parse().or_else(|_| format!("{value}ms").parse());
            Ok(Control::Timeout(Some(span.map_err(Error::bad_request)?)))
        }
        _ if HARMLESS.contains(&name) || value == "default" => Ok(Control::Nothing),
        ("search_path", _) if words.iter().any(|word| word.contains("public")) => Ok(Control::Nothing),
        (_, Some((_, own))) if plain(&own).split(',').next() == plain(value).split(',').next() => Ok(Control::Nothing),
        _ => Err(Error::bad_request(format!("SQL is read-only, and `{name}` cannot be set to that"))),
    }
}
