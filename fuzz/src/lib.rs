//! What must hold for any input to any decoder.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Float64Type;
use weir_ingest::{Decoder, Format, Framing, Plan, Reading, Stream};

const NOW: i64 = 1_700_000_000_000_000;
const STREAM: &str = "columns = ['id text', 'time timestamp', 'speed double', 'n bigint']\nkey = 'id'\ntime = 'time'";

static PLANS: LazyLock<Vec<Arc<Plan>>> = LazyLock::new(|| {
    let reading = |format, fields| Reading {
        fields: toml::from_str(fields).expect("the fields are valid"),
        ..Reading::plain(format, chrono_tz::Europe::Helsinki)
    };
    let readings = [
        reading(Format::Csv, ""),
        reading(Format::Json, "speed = 'a.1'"),
        reading(Format::Form, ""),
        reading(Format::Influx, ""),
        reading(Format::GtfsRealtime, "id = 'vehicle'\nn = 'direction_id'"),
        Reading { expand: Some("a.b".into()), ..reading(Format::Json, "id = '$.a.id'") },
        Reading { recorded: true, ..reading(Format::Json, "id.topic = 1") },
        Reading { time_format: Some("%d/%m/%y %H".into()), ..reading(Format::Csv, "") },
        Reading { wide: true, ..reading(Format::Csv, "") },
    ];
    let plan = |reading: Reading| {
        let columns = if reading.wide { STREAM.replace(", 'n bigint'", "") } else { STREAM.into() };
        let stream = Stream::new("fuzzed", toml::from_str(&columns).ok()?).ok()?;
        Plan::new(stream.into(), reading, false, None).ok()
    };
    readings.into_iter().map(plan).collect::<Option<_>>().expect("the readings fit their streams")
});

/// The first bytes choose the format, the framing, and where the rest is cut in two. All of it
/// must be taken, without a panic, the cut must change nothing, and every `double` must be finite.
pub fn decode(input: &[u8]) {
    let &[format, cut, ref input @ ..] = input else { return };
    let (plan, framing) =
        (&PLANS[usize::from(format & 15) % PLANS.len()], [Framing::Lines, Framing::File][usize::from(format >> 7)]);
    assert_eq!(outcome(plan, framing, input, input.len().min(cut.into())), outcome(plan, framing, input, 0));
}

fn outcome(plan: &Arc<Plan>, framing: Framing, input: &[u8], cut: usize) -> (RecordBatch, usize) {
    let mut decoder = Decoder::new(plan.clone(), framing);
    let used = decoder.feed(&input[..cut], false, NOW);
    let first = decoder.take_partial().expect("the rows fit the stream");
    assert_eq!(used + decoder.feed(&input[used..], true, NOW), input.len());
    let last = decoder.take().expect("the rows fit the stream");
    let rows = concat_batches(last.rows.schema_ref(), [&first.rows, &last.rows]).expect("the schemas are equal");
    assert!(rows["speed"].as_primitive::<Float64Type>().iter().flatten().all(f64::is_finite));
    (rows, first.rejects.len() + last.rejects.len())
}
