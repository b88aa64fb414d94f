use arrow::util::display::array_value_to_string;
use proptest::prelude::*;

use super::*;
use crate::{MAX_RECORD, Stream};

const NOW: i64 = 1_700_000_000_000_000;

fn decoder(reading: Reading, framing: Framing) -> Decoder {
    let config = "columns = ['id text', 'time timestamp', 'speed double', 'note text']\nkey = 'id'\ntime = 'time'";
    let stream = Stream::new("gps", toml::from_str(config).unwrap()).unwrap();
    Decoder::new(Plan::new(stream.into(), reading, false, None).unwrap(), framing)
}

fn reading(format: Format, fields: &str, expand: Option<&str>) -> Reading {
    Reading {
        precision: Some(Precision::Seconds),
        fields: toml::from_str(fields).unwrap(),
        expand: expand.map(Into::into),
        ..Reading::plain(format, chrono_tz::UTC)
    }
}

/// One of each syntax.
fn readings() -> Vec<Reading> {
    let plain = [Format::Csv, Format::Json, Format::Form, Format::Influx].map(|format| reading(format, "", None));
    let recorded = Reading { recorded: true, ..reading(Format::Json, "note.topic = 0", None) };
    plain.into_iter().chain([gtfs(), reading(Format::Json, "note = '$.a.id'", Some("a.b")), recorded]).collect()
}

fn gtfs() -> Reading {
    reading(Format::GtfsRealtime, "id = 'vehicle'\nnote = 'status'", None)
}

/// The rows as `id|speed|note`, and the reasons of the rejects, when fed `step` bytes at a time.
fn read_by(step: usize, reading: Reading, framing: Framing, input: &[u8]) -> (Vec<String>, Vec<String>) {
    let (mut decoder, mut used, mut found) = (decoder(reading, framing), 0, (Vec::new(), Vec::new()));
    for end in (0..input.len()).step_by(step) {
        used += decoder.feed(&input[used.min(end)..end], false, NOW);
    }
    loop {
        used += decoder.feed(&input[used..], true, NOW);
        let (is_full, Decoded { rows, rejects, .. }) = (decoder.is_full(), decoder.take().unwrap());
        let row = |row| [0, 2, 3].map(|column| array_value_to_string(rows.column(column), row).unwrap()).join("|");
        found.0.extend((0..rows.num_rows()).map(row));
        found.1.extend(rejects.into_iter().map(|reject| reject.reason));
        if !is_full {
            assert_eq!(used, input.len());
            return found;
        }
    }
}

fn decode_by(step: usize, format: Format, framing: Framing, input: &[u8]) -> (Vec<String>, Vec<String>) {
    read_by(step, reading(format, "", None), framing, input)
}

fn decode(format: Format, input: &str) -> (Vec<String>, Vec<String>) {
    decode_by(usize::MAX, format, Framing::Message, input.as_bytes())
}

#[test]
fn csv_as_people_save_it() {
    for input in [
        "a,1,1.5,x\nb,2,,\n",
        "a;1;1,5;x\rb;2;NA;",
        "\u{feff}Note , SPEED,extra,Time,Id\r\nx,1.5,9,1,a\r\n\r\n,,,,\r\n,,9,2,b,\r\n",
        "\"id\"\t\"time\"\t\"speed\"\t\"note\"\n\"a\"\t\"1\"\t\"1,5\"\t\"x\"\nid\ttime\tspeed\tnote\nb\t2\t\t\"\"\n",
    ] {
        assert_eq!(decode(Format::Csv, input), (vec!["a|1.5|x".into(), "b||".into()], vec![]), "{input}");
    }
    let (rows, rejects) = decode(Format::Csv, "Export of March\nid,time,speed,note\na,1,2,\"say \"\"hi\"\",\nbye\"\n");
    assert_eq!((rows, rejects.len()), (vec!["a|2.0|say \"hi\",\nbye".into()], 1));
}

#[test]
fn a_bad_record_costs_only_itself() {
    let csv = [
        ("b,1,fast,x", "`speed` is not a number (found \"fast\")"),
        (",1,1,x", "`id` is missing"),
        ("b,2099-01-01,1,x", "more than a day ahead"),
        ("b,1,1", "has 3 fields"),
        ("b,1,1,x,y", "has 5 fields"),
        ("\"b,1,1,x", "not closed"),
        ("not,a,real,row", "`time` is not an ISO 8601"),
    ];
    let json = [
        (r#"{"id":"b","time":1,"speed":[1]}"#, "`speed` is not a number"),
        (r#"{"id":"b","speed":1}"#, "`time` is missing"),
        (r#"{"id":"b","id":"c","time":1}"#, "`id` twice"),
        (r#"{"id":"b","time":"#, "not valid JSON"),
        (r#"{"id":"b"#, "not valid JSON"),
        ("12 monkeys", "not valid JSON"),
    ];
    let form = [("id=b&time=1&speed=x", "not a number"), ("id=b&ID=c&time=1", "twice"), ("id=%ff&time=1", "UTF-8")];
    let influx = [
        ("m,id=b speed=\"fast\" 1", "not a number"),
        ("m,id=b 1", "not line protocol"),
        ("m speed=1", "`id` is missing"),
    ];
    let sets = [
        (Format::Form, "ID=a&time=1&x=%ff&speed=+1&note=%78", &form[..]),
        (Format::Influx, "# a comment\nm,id=a speed=1i,note=\"x\",other=t", &influx[..]),
        (Format::Csv, "\"a\",1,1,x", &csv[..]),
        (Format::Json, r#"{"id":"a","time":1,"speed":1,"note":"x"}"#, &json[..]),
    ];
    for (format, good, cases) in sets {
        let long = ("x".repeat(3 * MAX_RECORD), "limit of 1 MiB");
        for (bad, reason) in cases.iter().map(|(bad, reason)| (bad.to_string(), *reason)).chain([long]) {
            for framing in [Framing::Lines, Framing::Message] {
                let (rows, rejects) =
                    decode_by(100_000, format, framing, format!("{bad}\n{good}\n{bad}\n{good}\n").as_bytes());
                assert_eq!(rows, ["a|1.0|x"; 2], "{reason}");
                assert!(rejects.len() == 2 && rejects.iter().all(|it| it.contains(reason)), "{reason}: {rejects:?}");
            }
        }
    }
}

#[test]
fn non_finite_numbers_are_null_and_text_is_kept() {
    let expand = reading(Format::Json, "note = '$.n'", Some("a"));
    for token in
        ["NaN", "nan", "-nan", "NAN", "nan(ind)", "inf", "+Inf", "-Infinity", "1e999", "1.#INF", "1.#QNAN", "-∞"]
    {
        let json = format!(r#"{{"id":"a","time":1,"x":[1, {token}],"speed": {token},"note":{token}}}"#);
        let nested = format!("{{\"a\":[\n{{\"id\":\"a\",\"time\":1,\"speed\":{token}}}\n],\"n\":{token}}}");
        let form = [("id", "a"), ("time", "1"), ("speed", token), ("note", token)];
        for (reading, record) in [
            (reading(Format::Csv, "", None), format!("a,1,{token},{token}")),
            (reading(Format::Json, "", None), json),
            (expand.clone(), nested),
            (
                reading(Format::Form, "", None),
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish(),
            ),
            (reading(Format::Influx, "", None), format!("m\\ x,id=a,note={token} speed={token},x={token} 1")),
        ] {
            let decoded = read_by(7, reading, Framing::Message, format!("{record}\n{record}").as_bytes());
            assert_eq!(decoded, (vec![format!("a||{token}"); 2], vec![]), "{record}");
        }
    }
    let (rows, _) = decode(Format::Json, r#"{"id":"a","time":1,"speed":nan,"note":"\":nan, [inf]"}"#);
    assert_eq!(rows, [r#"a||":nan, [inf]"#]);
    let (rows, _) = decode(Format::Influx, r#"m,id=a note="\",x=nan y",speed=nan 1"#);
    assert_eq!(rows, [r#"a||",x=nan y"#]);
    let field = |number: u8, body: &[u8]| [&[number << 3 | 2, body.len() as u8], body].concat();
    let position = field(2, &[&[5 << 3 | 5][..], &f32::NEG_INFINITY.to_le_bytes()].concat());
    let feed = [field(1, &[3 << 3, 9]), field(2, &[field(1, b"e"), field(4, &position)].concat())].concat();
    assert_eq!(read_by(3, gtfs(), Framing::Message, &feed).0, ["e||"]);
}

#[test]
fn a_header_that_lacks_a_column_is_never_read_by_position() {
    let (rows, rejects) = decode(Format::Csv, "id,time,heading,note\na,1,90,x\n");
    assert!(rows.is_empty() && rejects[1].contains("lacks `speed`"), "{rejects:?}");
    let (rows, _) = decode_by(99, Format::Csv, Framing::File, b"who,when,heading,remark\na,1,90,x\n");
    assert!(rows.is_empty());
}

#[test]
fn json_in_arrays_and_across_lines() {
    let input = "[{\"time\": 1,\n \"other\": {\"id\": 9}, \"id\": 7, \"speed\": \"2.5\"}, 5, {\"id\": oops}, {\"id\": \"\\u00e4\", \"time\": 2, \"note\": null}]";
    let (rows, rejects) = decode(Format::Json, input);
    assert_eq!((rows, rejects.len()), (vec!["7|2.5|".into(), "ä||".into()], 2));
}

#[test]
fn a_broken_or_oversized_element_costs_only_itself() {
    let good = r#"{"id":"a","time":1}"#;
    let long = format!(r#"{{"note":"]\"}}{}","x":[{good}]}}"#, "x".repeat(2 * MAX_RECORD));
    let nested = format!(r#"{{"speed":01,"doors":[{{"n":1}}],"before":{good}}}"#);
    for bad in [&long, &nested, "{\n  \"id\": \"b\",\n}", r#"{"id":"b","#] {
        for input in [format!("[{good},{bad},{good}]"), format!("{good}{bad}{good}")] {
            let (rows, rejects) = decode_by(300_000, Format::Json, Framing::File, input.as_bytes());
            assert_eq!((rows.len(), rejects.len()), (2, 1), "{bad:.60}");
        }
    }
}

#[test]
fn odd_lines_neither_swallow_nor_spoil_the_rows_after_them() {
    for (input, rows, rejects) in [
        ("a,1,1,\"open\nb,1,1,x\nc,1,1,12\"\n", 2, 1),
        ("a;1;1;x\nb,1,1,x\n", 2, 0),
        ("\"two\nlines\",1,1,x\n", 1, 0),
        ("a,1,1,x;y;z;w\n", 1, 0),
        ("a,1,1,x\nerror,speed,is,offline\nb,1,1,x\n", 2, 1),
        ("id,time,speed\nb,1,1,x\n", 1, 1),
        // These may be in another order, so they are not read by position.
        ("a,1,1,x\nspeed,when,id,remark\nb,1,1,x\n", 1, 2),
    ] {
        let found = decode(Format::Csv, input);
        assert_eq!((found.0.len(), found.1.len()), (rows, rejects), "{input}");
    }
}

#[test]
fn arrays_expand_with_the_fields_around_them() {
    let reading = reading(Format::Json, "id = '$.sites.id'\ntime = '$.at'\nspeed = 'v.1'", Some("sites.values"));
    let read = |input: &str| read_by(usize::MAX, reading.clone(), Framing::Message, input.as_bytes());
    let (rows, rejects) = read(
        r#"{"sites": [{"values": [{"v": [0, 1]}, 7, {"v": [0, "x"]}, {"note": "n", "id": "inner"}], "id": "a"},
                      {"id": "b", "values": {"v": [0, 2]}}, {"values": [{"v": [0, 3]}]}, {"id": "c", "values": []}], "at": 1}
           {"sites": []} {"other": 1} {"sites": [{"id": "d", "values": [{"note": "n"}"#,
    );
    assert_eq!(rows, ["a|1.0|", "a||n", "b|2.0|"]);
    let causes = ["not a JSON object", "not a number", "`id` is missing", "no array `sites.values`", "not valid JSON"];
    assert!(
        rejects.len() == causes.len() && rejects.iter().zip(causes).all(|(it, cause)| it.contains(cause)),
        "{rejects:?}"
    );

    let many =
        format!(r#"{{"sites": [{{"id": "a", "values": [{}]}}], "at": 1}}"#, vec![r#"{"note":1}"#; 140_000].join(","));
    assert_eq!(read(&many).0.len(), 140_000);
}

#[test]
fn a_bad_entity_costs_only_itself_and_a_cut_feed_keeps_its_start() {
    let field = |number: u8, body: &[u8]| [&[number << 3 | 2, body.len() as u8], body].concat();
    let entity = |fix: &[u8]| field(2, &[field(1, b"e"), field(4, fix)].concat());
    let moving = [
        field(2, &[&[5 << 3 | 5][..], &0.1f32.to_le_bytes()].concat()),
        vec![4 << 3, 1],
        field(8, &field(2, b"label")),
    ];
    let feed =
        [field(1, &[3 << 3, 9]), entity(&moving.concat()), entity(&[0xff]), field(2, &field(3, b"")), entity(&[])]
            .concat();
    let (rows, rejects) = read_by(3, gtfs(), Framing::Lines, &[&feed[..], &entity(&[])[..4]].concat());
    assert_eq!(rows, ["label|0.1|STOPPED_AT", "e||"]);
    assert!(
        rejects.len() == 2 && rejects[0].contains("entity is not valid") && rejects[1].contains("cut short"),
        "{rejects:?}"
    );
    assert_eq!(read_by(3, gtfs(), Framing::Message, b"\n<html>\n").1.len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn any_bytes_decode_the_same_however_they_arrive(
        pieces in prop::collection::vec(prop_oneof![
            prop::sample::select(vec!["a,1,2,x\n", "{\"id\":1,\"time\":1}", "id,time,speed,note", ",", ";", "\"", "\n", "\r", "{", "[", "]", "1", " ",
"id=a&time=1", "m,id=a speed=1 1", "{\"a\":[{\"id\":2,\"b\":[", "]}]}", "}", "=", "nan", "{\"id\":1,\"time\":1,\"speed\":", "\\", "\x12\x07\n\x01e\"\x02(\x01"])
                .prop_map(|piece| piece.as_bytes().to_vec()),
            prop::collection::vec(any::<u8>(), 1..3),
        ], 0..40),
        step in 1usize..20,
    ) {
        let input = pieces.concat();
        for reading in readings() {
            for framing in [Framing::Lines, Framing::File] {
                let (pieces, whole) = (read_by(step, reading.clone(), framing, &input), read_by(usize::MAX, reading.clone(), framing, &input));
                prop_assert_eq!((pieces.0, pieces.1.len()), (whole.0, whole.1.len()));
            }
        }
    }

    #[test]
    fn what_is_escaped_is_read_back(id in "[a-z][a-zä ,=&%+]{0,8}", speed in any::<i32>(), note in "[a-z \",=&]{1,8}") {
        let expected = (vec![format!("{id}|{speed}.0|{note}")], vec![]);
        let pairs = [("id", &*id), ("time", "1"), ("speed", &speed.to_string()), ("note", &note)];
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        prop_assert_eq!(&decode(Format::Form, &form), &expected);
        let point = influxdb_line_protocol::LineProtocolBuilder::new().measurement("m").tag("id", &id);
        let line = point.field("speed", i64::from(speed)).field("note", &*note).close_line().build();
        prop_assert_eq!(&decode_by(5, Format::Influx, Framing::Lines, &line), &expected);
    }

    #[test]
    fn what_a_csv_library_writes_is_read_back(notes in prop::collection::vec("[a-z]([a-zä,;\"\n ]*[a-z\"])?", 1..8)) {
        let mut writer = ::csv::Writer::from_writer(Vec::new());
        notes.iter().for_each(|note| writer.write_record(["a", "1", "", note]).unwrap());
        let expected: Vec<String> = notes.iter().map(|note| format!("a||{note}")).collect();
        prop_assert_eq!(decode_by(7, Format::Csv, Framing::File, &writer.into_inner().unwrap()), (expected, vec![]));
    }
}
