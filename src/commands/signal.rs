//! `weir signal`: readings of generated signals.

use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use weir_simulate::{Arrivals, Change, Shape, Signal};
use weir_store::time::{Clock, SECOND, Span, iso};

use crate::Result;

/// History is generated about this many readings at a time.
const PIECE: f64 = 100_000.0;
const LIVE_PERIOD: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// sine, cosine, normal, uniform, multivariate_normal or mixture, then its settings: 'sine period=30, noise=0.1'
    #[arg(default_value = "sine", value_parser = shape)]
    shape: Shape,
    /// From this long after the start, another shape: '10m sine amplitude=2'
    #[arg(long = "then", value_name = "CHANGE", value_parser = change)]
    changes: Vec<Change>,
    /// Readings a second, of each sensor
    #[arg(long, default_value_t = 1.0)]
    rate: f64,
    /// They arrive at random, and not evenly
    #[arg(long)]
    poisson: bool,
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    sensors: u32,
    /// How much history comes first
    #[arg(long, default_value = "1h")]
    history: Span,
    /// When the history starts, with its zone [default: so that it ends now]
    #[arg(long, value_name = "TIME", conflicts_with = "live")]
    start: Option<chrono::DateTime<chrono::Utc>>,
    /// Then go on by the clock
    #[arg(long)]
    live: bool,
    /// Add the true `regime` and `component` of each reading
    #[arg(long)]
    truth: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(super) fn shape(text: &str) -> std::result::Result<Shape, String> {
    let (kind, settings) = text.trim().split_once(' ').unwrap_or((text, ""));
    let table = format!("{{ {settings} }}").parse::<toml::Value>();
    let mut table =
        table.map_err(|error| format!("write its settings as period=30, noise=0.1: {}", error.message()))?;
    table.as_table_mut().map(|table| table.insert("kind".into(), kind.into()));
    table.try_into().map_err(|error| error.message().into())
}

fn change(text: &str) -> std::result::Result<Change, String> {
    let (after, rest) = text.trim().split_once(' ').ok_or("give a length of time, and then a shape")?;
    Ok(Change { at: after.parse::<Span>()?.0 as f64 / SECOND as f64, shape: shape(rest)? })
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let &Arguments { rate, sensors, history, truth, seed, .. } = arguments;
    let start = arguments.start.map_or(Clock::system().now() - history.0, |start| start.timestamp_micros());
    let arrivals = if arguments.poisson { Arrivals::Poisson(rate) } else { Arrivals::Regular(rate) };
    let signal = |number: u32| {
        let seed = seed.wrapping_mul(1 << 20).wrapping_add(number.into());
        Signal::new(&arguments.shape, &arguments.changes, arrivals, start, seed).map(|it| (format!("s{number}"), it))
    };
    let feed = Feed { signals: (1..=sensors).map(signal).collect::<std::result::Result<_, _>>()?, truth };
    let values = match feed.signals[0].1.dimensions() {
        1 => ",value".into(),
        count => (1..=count).map(|number| format!(",value{number}")).collect::<String>(),
    };
    let (mut output, end) = (std::io::stdout().lock(), start + history.0);
    writeln!(output, "sensor,time{values}{}", if truth { ",regime,component" } else { "" })?;
    let step = (PIECE / (rate * f64::from(sensors)) * SECOND as f64).clamp(1.0, 1e15) as i64;
    (start..end)
        .step_by(step as usize)
        .try_for_each(|from| output.write_all(feed.lines(from..end.min(from + step)).as_bytes()))?;
    if arguments.live { feed.go_on(end, output) } else { Ok(output.flush()?) }
}

/// Signals, each with its sensor's name.
pub(super) struct Feed {
    pub signals: Vec<(String, Signal)>,
    pub truth: bool,
}

impl Feed {
    /// In time order.
    pub(super) fn lines(&self, times: Range<i64>) -> String {
        let all =
            self.signals.iter().flat_map(|(name, signal)| signal.samples(times.clone()).map(move |it| (name, it)));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|(_, sample)| sample.time);
        let lines = all.into_iter().map(|(name, sample)| {
            let values: String = sample.values.iter().map(|value| format!(",{value}")).collect();
            let truth = if self.truth { format!(",{},{}", sample.regime, sample.component) } else { String::new() };
            format!("{name},{}{values}{truth}\n", iso(sample.time))
        });
        lines.collect()
    }

    /// Writes the readings from `time` on as the clock reaches them, until that fails.
    pub(super) fn go_on(&self, mut time: i64, mut output: impl Write) -> Result<()> {
        loop {
            let now = time.max(Clock::system().now());
            output.write_all(self.lines(time..now).as_bytes()).and_then(|()| output.flush())?;
            time = now;
            std::thread::sleep(LIVE_PERIOD);
        }
    }
}
