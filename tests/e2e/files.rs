//! `file://` sources: a file that grows, and a folder where files arrive.

use std::io::Write;

use crate::harness::*;

/// Its stream keeps repeats, so a line that is read twice shows.
fn following(address: &str) -> Weir {
    let source =
        format!("[sources.files]\nstream = 'signal'\nconnect = 'file://{address}'\nformat = 'csv'\nevery = '100ms'");
    Weir::new(&format!("{}{source}", SIGNAL.replace("lateness", "repeats = 'keep'\nlateness")))
}

fn await_values(weir: &Weir, expected: &str) {
    eventually(expected, || weir.rows("SELECT CAST(value AS INT) FROM signal ORDER BY 1").join(" ") == expected);
}

#[test]
fn a_growing_file_is_read_once_across_half_lines_restarts_rotation_and_truncation() {
    let weir = following("log.csv");
    let append = |name: &str, text: &str| {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(weir.path(name))
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap()
    };
    let server = weir.start();
    eventually("the problem", || weir.count("weir_sources WHERE problem LIKE '%No such file%'") == 1);
    append("log.csv", &format!("\u{feff}# logger 7\r\nvalue;time;sensor\r\n1,0;{T0};a\r\nbad;{T0};a\r\n2"));
    await_values(&weir, "1");
    server.stop();
    append("log.csv", &format!("2,0;{T0};a\r\n"));
    let server = weir.start();
    await_values(&weir, "1 22");
    server.stop();
    std::fs::rename(weir.path("log.csv"), weir.path("log.1")).unwrap();
    append("log.1", &format!("33;{T0};a"));
    append("log.csv", &format!("a,{T0},44\na,{T0},55\n"));
    let _server = weir.start();
    await_values(&weir, "1 22 33 44 55");
    weir.write("log.csv", format!("a,{T0},66\n"));
    await_values(&weir, "1 22 33 44 55 66");
    weir.write("copy", format!("a,{T0},66\na,{T0},77\n"));
    std::fs::rename(weir.path("copy"), weir.path("log.csv")).unwrap();
    await_values(&weir, "1 22 33 44 55 66 77");
    assert_eq!(
        (weir.count("rejects WHERE payload LIKE 'bad%'"), weir.count("weir_sources WHERE problem IS NOT NULL")),
        (1, 0)
    );
}

#[test]
fn files_that_arrive_are_read_once_and_a_bad_one_costs_only_itself() {
    let weir = following("inbox");
    weir.edit("every", "fields = { sensor = { file = true } }\nevery");
    std::fs::create_dir(weir.path("inbox")).unwrap();
    let table = |value: i32| format!("time,value\n{T0},{value}\n");
    weir.write("inbox/a.csv", "time,other\n1,2\n");
    weir.write("inbox/b.csv", table(1));
    weir.write("inbox/c.CSV.GZ", gzip(table(2)));
    weir.write("inbox/d.csv.gz", "not packed");
    weir.write("inbox/e.csv.part", table(3));
    weir.write("secret.csv", table(9));
    std::os::unix::fs::symlink(weir.path("secret.csv"), weir.path("inbox/link.csv")).unwrap();
    let server = weir.start();
    await_values(&weir, "1 2");
    eventually("the rejects", || weir.rows("SELECT payload FROM rejects ORDER BY 1") == ["a.csv", "d.csv.gz"]);
    server.stop();
    std::fs::rename(weir.path("inbox/e.csv.part"), weir.path("inbox/e.csv")).unwrap();
    weir.write("inbox/b.csv", format!("{}{T0},4", table(1)));
    let _server = weir.start();
    await_values(&weir, "1 2 3");
    weir.write("inbox/b.csv", format!("{}{T0},44\n", table(1)));
    await_values(&weir, "1 2 3 44");
    assert_eq!((weir.rows("SELECT sensor FROM signal ORDER BY 1").concat(), weir.count("rejects")), ("bbce".into(), 2));
}
