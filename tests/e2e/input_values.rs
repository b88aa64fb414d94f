//! NaN and infinity on the way in.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray};

use crate::harness::*;

const MIXED: &str = r#"
[streams.mixed]
columns = ["sensor text", "time timestamp", "value double", "n bigint", "note text"]
key = "sensor"
time = "time"
"#;

#[test]
fn non_finite_numbers_in_files_are_null() {
    let weir = Weir::new(MIXED);
    let csv = format!("a,{T0},1.#QNAN,NaN,nan\nb,{T0},#DIV/0!,1e999,inf\nc,{T0},4,5,x\n");
    assert_eq!(weir.import("mixed", csv), "stored=3 repeats=0 filtered=0 rejected=0");
    let columns: [(&str, ArrayRef); 5] = [
        ("sensor", Arc::new(StringArray::from(vec!["d"]))),
        ("time", Arc::new(Int64Array::from(vec![T0]))),
        ("value", Arc::new(Float32Array::from(vec![f32::NEG_INFINITY]))),
        ("n", Arc::new(Float64Array::from(vec![f64::NAN]))),
        ("note", Arc::new(StringArray::from(vec!["NaN"]))),
    ];
    let rows = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    weir.write("table.parquet", writer.into_inner().unwrap());
    weir.ok(&["import", "mixed", "table.parquet"]);
    assert_eq!(
        weir.rows("SELECT sensor, value, n, note FROM mixed ORDER BY 1"),
        ["a,,,nan", "b,,,inf", "c,4.0,5,x", "d,,,NaN"]
    );
}

#[test]
fn filters_and_computed_columns_see_null() {
    let source = r#"
        [sources.feed]
        stream = "mixed"
        format = "csv"
        filter = "raw IS NULL OR raw < 100"
        lookup = { file = "gains.csv", on = "sensor" }
        [sources.feed.fields]
        raw = { type = "double", scale = 1e10 }
        text = { type = "text" }
        gain = { type = "double", lookup = "gain" }
        value = { sql = "text" }
        n = { sql = "CAST(0 AS DOUBLE) / coalesce(raw, 1)" }
        note = { sql = "CASE WHEN gain IS NULL THEN 'unknown' ELSE 'known' END" }
    "#;
    let weir = Weir::new(&format!("{MIXED}{source}"));
    weir.write("gains.csv", "sensor,gain\na,NaN\nb,-inf\nc,2\n");
    let csv = format!("sensor,time,raw,text\na,{T0},NaN,1.#INF\nb,{T0},1e300,nan\nc,{T0},0,7\nd,{T0},1,7\n");
    assert_eq!(weir.import("mixed", csv), "stored=3 repeats=0 filtered=1 rejected=0");
    assert_eq!(
        weir.rows("SELECT sensor, value, n, note FROM mixed ORDER BY 1"),
        ["a,,0,unknown", "b,,0,unknown", "c,7.0,,known"]
    );
}

#[test]
fn init_infers_numbers_from_non_finite_values() {
    for (name, sample) in [
        ("a.csv", format!("sensor,time,inf,dead\na,{T0},1.#INF,NaN\na,{},2,NaN\n", T0 + 1)),
        (
            "a.json",
            format!(r#"[{{"sensor":"a","time":{T0},"inf":-nan,"dead":nan}},{{"sensor":"a","time":{T0},"inf":2}}]"#),
        ),
        ("a.lp", format!("m,sensor=a inf=+Inf,dead=nan {T0}\nm,sensor=a inf=2,dead=nan {T0}\n")),
    ] {
        let weir = Weir::new("");
        weir.write(name, sample);
        weir.ok(&["-c", "new.toml", "init", name]);
        let config = std::fs::read_to_string(weir.path("new.toml")).unwrap();
        assert!(config.contains("\"inf double\"") && config.contains("\"dead double\""), "{config}");
        assert_eq!(
            weir.ok(&["-c", "new.toml", "import", "readings", name]),
            "stored=2 repeats=0 filtered=0 rejected=0\n"
        );
    }
}
