//! What a misspelt name may have been meant to be.

/// The candidate whose name is most like `given`, whatever their case.
pub(crate) fn nearest<'a, T>(given: &str, candidates: impl Iterator<Item = (&'a str, T)>) -> Option<(&'a str, T)> {
    let likeness = |name: &str| strsim::jaro_winkler(&given.to_lowercase(), &name.to_lowercase());
    candidates.max_by(|a, b| likeness(a.0).total_cmp(&likeness(b.0)))
}
