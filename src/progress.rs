//! Progress bars on standard error. They show only on a terminal, and leave nothing behind.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// It shows a share once it has a length, and until then only that work goes on.
pub(crate) fn start(what: impl Into<String>) -> ProgressBar {
    let bar = ProgressBar::no_length().with_message(what.into()).with_finish(ProgressFinish::AndClear);
    style(&bar, "{spinner} {msg} {elapsed}");
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}

pub(crate) fn set_length(bar: &ProgressBar, length: u64) {
    bar.set_length(length);
    style(bar, "{msg} {wide_bar} {percent:>3}% {eta} left");
}

fn style(bar: &ProgressBar, template: &str) {
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()));
}
