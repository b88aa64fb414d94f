//! Says what is wrong with a line of the configuration.

use weir_text::TextFile;

use crate::nearest::nearest;

/// Shows the line, and suggests the nearest of the keys or values that were expected.
pub(super) fn explain(file: &TextFile, mut error: toml::de::Error) -> String {
    error.set_input(Some(&file.text));
    let (path, before) =
        (file.path.display(), file.text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default());
    let line = file.text[before.rfind('\n').map_or(0, |end| end + 1)..].lines().next().unwrap_or_default();
    let section = before.rsplit_once("\n[").map_or(before, |(_, section)| section);
    let keys = line.rsplit_once('=').map_or("", |(keys, _)| keys).to_lowercase();
    let telling =
        ["secret", "pass", "pseudonym", "token", "auth", "credential", "_key"].iter().any(|word| keys.contains(word));
    let bare_token = section.trim_start_matches('[').starts_with("tokens") && !error.message().starts_with("unknown");
    let is_secret = telling || bare_token || line.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    let number = before.matches('\n').count() + 1;
    if is_secret && !error.message().starts_with("unknown field") {
        return format!(
            "{path}: line {number} is wrong, and not shown as it may hold a secret; write one as {{ env = \"NAME\" }}"
        );
    }
    let mut quoted = error.message().split('`').skip(1).step_by(2);
    let given = quoted.next().filter(|_| error.message().starts_with("unknown"));
    let meant = given.and_then(|given| nearest(given, quoted.map(|name| (name, ()))));
    let hint = meant.map_or_default(|(name, ())| format!("\ndid you mean `{name}`?"));
    let shown = if is_secret { format!("line {number}: {}", error.message()) } else { error.to_string() };
    format!("{path}: {}{hint}", shown.trim_end())
}
