//! `name=value&…`, as in a URL's query and an HTML form's body.

use super::named::Named;
use super::rows::Rows;

pub(super) fn record(line: &[u8], named: &mut Named, rows: &mut Rows) {
    let pairs: Vec<_> = url::form_urlencoded::parse(line.trim_ascii()).collect();
    // The library replaces bytes that are not UTF-8, which would make two keys one.
    if pairs.iter().any(|(name, value)| value.contains('\u{fffd}') && named.column(name).is_some()) {
        return rows.reject("the record is not UTF-8 text", line);
    }
    if !pairs.is_empty() {
        pairs.iter().for_each(|(name, value)| named.put(name, value, rows));
        named.end(line, rows);
    }
}
