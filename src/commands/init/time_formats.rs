//! Finds the `time_format` values that fit a column of a sample.

use weir_ingest::{Reading, parse_time, suggest_time_formats};

use super::columns::holds_for_most;

/// Candidate patterns are derived from this many leading values.
const CANDIDATE_VALUES: usize = 20;

/// Every pattern that parses most of `values`.
pub(super) fn find_time_formats(values: &[&str], reading: &Reading) -> Vec<String> {
    let mut candidates = Vec::new();
    for format in values.iter().take(CANDIDATE_VALUES).flat_map(|text| suggest_time_formats(text)) {
        if !candidates.contains(&format) {
            candidates.push(format);
        }
    }
    let measure_span = |format: String| {
        let reading = Reading { time_format: Some(format.clone()), ..reading.clone() };
        let parse = |text: &str| parse_time(text.as_bytes(), &reading).ok();
        holds_for_most(values, |text| parse(text).is_some()).then_some(())?;
        let times: Vec<i64> = values.iter().filter_map(|text| parse(text)).collect();
        Some((times.iter().max()? - times.iter().min()?, format))
    };
    let fitting: Vec<(i64, String)> = candidates.into_iter().filter_map(measure_span).collect();
    // A two-digit year may come first or last. Where the day is mistaken for it, consecutive days are years apart.
    let is_year_first = |format: &str| format.starts_with("%y");
    let find_shortest_span = |year_first: bool| {
        fitting.iter().filter(|(_, format)| is_year_first(format) == year_first).map(|(span, _)| *span).min()
    };
    let is_plausible = |format: &&String| {
        let year_first = is_year_first(format);
        find_shortest_span(!year_first).is_none_or(|other| find_shortest_span(year_first) <= Some(other))
    };
    fitting.iter().map(|(_, format)| format).filter(is_plausible).cloned().collect()
}
