//! LISA over a sensor stream, and `weir lisa`.

use crate::harness::*;

const SENSORS: &str = r#"
[streams.pressure]
columns = ["sensor text", "time timestamp", "bar double"]
key = "sensor"
time = "time"

[views.clusters]
kind = "lisa"
input = "pressure"
value = "bar"
interval = "5m"
neighbours = { file = "ring.csv" }
"#;

/// Sixteen nodes in a ring.
fn ring() -> Weir {
    let weir = Weir::new(SENSORS);
    weir.write(
        "ring.csv",
        format!("from,to\n{}", (1..=16).map(|node| format!("{node},{}\n", node % 16 + 1)).collect::<String>()),
    );
    weir
}

#[test]
fn a_view_over_sensors_reports_constant_spike_silent_and_unmatched_nodes() {
    let weir = ring();
    // Sensors report different numbers of times, which must not make equal values differ.
    let steady =
        |time: i64| (2..=16).flat_map(move |node| (0..node).map(move |at| format!("{node},{},0.6\n", time + at)));
    let special = [format!("1,{T0},0.6\n1,{},3.6\n", T0 + 300), format!("x,{},2\n", T0 + 600)];
    weir.import("pressure", [T0, T0 + 300, T0 + 600].into_iter().flat_map(steady).chain(special).collect::<String>());
    let at = |offset: i64, columns: &str, nodes: &str| {
        weir.rows(&format!(
            "SELECT {columns} FROM clusters WHERE to_unixtime(time) = {} AND node IN ({nodes}) ORDER BY node",
            T0 + offset
        ))
    };
    assert_eq!(weir.count("clusters WHERE status = 'constant' AND i IS NULL AND significant IS NULL"), 16 + 15);
    assert_eq!(at(300, "round(15 * i, 9), quadrant", "'1', '2', '9'"), ["-15.0,HL", "-7.0,LH", "1.0,LL"]);
    assert_eq!(at(600, "value, status", "'1', '2', 'x'"), [",no_data", "0.6,constant", "2.0,unmatched"]);
    weir.assert_verified();
}

#[test]
fn the_command_numbers_rows_or_takes_ids() {
    let weir = ring();
    weir.write(
        "values.csv",
        format!(
            "Name;Bar\n{}",
            (1..=16)
                .rev()
                .map(|node| format!("{node};{}\n", if node == 16 { "3,6" } else { "0,6" }))
                .collect::<String>()
        ),
    );
    let lisa = |more: &[&'static str]| {
        [&["lisa", "--weights", "ring.csv", "--values", "values.csv", "--format", "csv"], more].concat()
    };
    let spike = |output: String| output.lines().position(|line| line.contains(",HL,"));
    assert!(weir.ok(&lisa(&["--column", "bar"])).starts_with("node,value,lag,i,p,q,quadrant,significant,status\n"));
    assert_eq!(spike(weir.ok(&lisa(&["--column", "bar"]))), Some(1));
    assert_eq!(spike(weir.ok(&lisa(&["--column", "bar", "--id", "name", "--permutations", "99"]))), Some(16));
    weir.fails(&lisa(&["--column", "psi"]), "its columns are: Name, Bar");
    weir.fails(&lisa(&["--column", "name", "--id", "bar"]), "has two rows");
}

#[test]
fn the_command_lists_a_total_row_as_unmatched() {
    let weir = Weir::new("");
    weir.write("weights.gal", "4\n1 1\n2\n2 2\n1 3\n3 2\n2 4\n4 1\n3\n");
    weir.write("values.csv", "id,v\n1,10\n2,9\n3,2\n4,1\nTotal,22\n");
    let arguments = "lisa --weights weights.gal --values values.csv --id id --column v --format csv";
    let output = weir.command(&Vec::from_iter(arguments.split(' '))).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(message.contains("unmatched") && message.contains("\"Total\""), "{message}");
    let select_columns = |line: &str| [0, 2, 6, 8].map(|index| line.split(',').nth(index).unwrap()).join(",");
    assert_eq!(
        Vec::from_iter(succeeded(output).lines().skip(1).map(select_columns)),
        ["1,3.5,HH,ok", "2,0.5,HH,ok", "3,-0.5,LL,ok", "4,-3.5,LL,ok", "Total,,,unmatched"]
    );
}
