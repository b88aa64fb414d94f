//! InfluxDB line protocol. Tags and fields go by their names, beside `measurement` and `time`.

use std::borrow::Cow;

use influxdb_line_protocol::{FieldValue, parse_lines};

use super::named::Named;
use super::rows::Rows;
use crate::non_finite::quote_line_protocol_tokens;
use crate::rejects::Problem;

pub(super) fn record(line: &[u8], named: &mut Named, rows: &mut Rows) {
    let Ok(text) = std::str::from_utf8(line) else { return rows.reject("the record is not UTF-8 text", line) };
    let quoted;
    let mut parsed = parse_lines(text.trim_end()).next();
    if matches!(parsed, Some(Err(_)))
        && let Some(bytes) = quote_line_protocol_tokens(line)
    {
        quoted = String::from_utf8_lossy_owned(bytes);
        parsed = parse_lines(quoted.trim_end()).next();
    }
    let point = match parsed {
        None => return,
        Some(Err(error)) => return rows.reject(Problem::because("the record is not line protocol", error), line),
        Some(Ok(point)) => point,
    };
    named.put("measurement", &point.series.measurement, rows);
    point.series.tag_set.iter().flatten().for_each(|(name, value)| named.put(name, value, rows));
    for (name, value) in &point.field_set {
        let Some(column) = named.column(name) else { continue };
        let text: Cow<str> = match value {
            FieldValue::I64(number) => number.to_string().into(),
            FieldValue::U64(number) => number.to_string().into(),
            FieldValue::F64(number) => number.to_string().into(),
            FieldValue::Boolean(truth) => truth.to_string().into(),
            FieldValue::String(text) => text.as_str().into(),
        };
        named.set(column, &text, rows);
    }
    // The event time takes the timestamp under any name, unless it has a rule that says otherwise.
    let own = rows.plan.time.filter(|&time| rows.plan.inputs[time].rule.reads_own_name());
    if let Some(column) = named.column("time").or(own) {
        named.set_with(column, rows, |rows| rows.set_line_timestamp(column, point.timestamp));
    }
    named.end(line, rows);
}
