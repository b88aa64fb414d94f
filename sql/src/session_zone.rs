//! The statements that change a session's time zone.

use crate::conformance::{Zone, parse_interval_length};
use crate::script::statements;
use crate::{Error, Result};

/// What `SET TIME ZONE`, `SET timezone` or `RESET timezone` asks for.
#[derive(Clone, Copy)]
pub struct ZoneChange {
    /// `None` for the session's initial zone.
    pub zone: Option<Zone>,
    /// `SET LOCAL`, which ends with the transaction.
    pub is_local: bool,
}

impl ZoneChange {
    /// `words` are those of a [`crate::script::Statement`]. Returns `None` for any other statement.
    pub fn parse(words: &[String]) -> Result<Option<Self>> {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (is_local, setting) = match words[..] {
            ["reset", "timezone"] | ["reset", "time", "zone"] => return Ok(Some(Self { zone: None, is_local: false })),
            ["set", "local", ref setting @ ..] => (true, setting),
            ["set", "session", ref setting @ ..] | ["set", ref setting @ ..] => (false, setting),
            _ => return Ok(None),
        };
        let (["time", "zone", value @ ..] | ["timezone", "=" | "to", value @ ..]) = setting else { return Ok(None) };
        let zone = match value {
            ["default" | "local"] => None,
            ["interval", offset] | ["interval", offset, "hour", "to", "minute"] => {
                Some(Zone::Fixed(parse_interval_length(offset)?))
            }
            _ => Some(Zone::parse_setting(&value.concat())?),
        };
        Ok(Some(Self { zone, is_local }))
    }
}

/// Returns the zone that a leading `SET TIME ZONE` in `text` asks for, and the query after it.
pub(crate) fn split_zone_prefix(text: &str) -> Result<(Option<Zone>, &str)> {
    if !text.trim_start().get(..3).is_some_and(|start| start.eq_ignore_ascii_case("set")) {
        return Ok((None, text));
    }
    let script = statements(text);
    match (script.first().map(|first| ZoneChange::parse(&first.words)).transpose()?.flatten(), &script[..]) {
        (Some(change), [_, query]) => Ok((change.zone, query.text)),
        (Some(_), _) => Err(Error::Query(
            "this request has no session; send SET TIME ZONE and one query together, separated by a semicolon".into(),
        )),
        (None, _) => Ok((None, text)),
    }
}
