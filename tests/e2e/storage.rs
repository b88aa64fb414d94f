//! The archive: compaction, schema changes, backups, a lost catalog and old data folders.

use parquet::file::metadata::{PageIndexPolicy, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use crate::harness::*;

fn everything(weir: &Weir) -> Vec<Vec<String>> {
    ["* FROM gps", "* EXCLUDE (layer) FROM traffic", "* EXCLUDE (layer) FROM hotspots"]
        .map(|what| weir.rows(&format!("SELECT {what} ORDER BY 1, 2")))
        .into()
}

fn days_of_fixes(vehicle: &str) -> String {
    (0..30).map(|at| fix(vehicle, T0 + 7000 * at, at % 4, at)).collect()
}

#[test]
fn compaction_leaves_a_file_per_day_and_the_same_rows() {
    let weir = Weir::new(&city());
    for vehicle in ["a", "b", "c"] {
        weir.import("gps", days_of_fixes(vehicle));
    }
    let before = everything(&weir);
    assert_eq!(weir.files("archive/gps").len(), 9);
    weir.ok(&["compact"]);
    assert_eq!((weir.files("archive/gps").len(), everything(&weir)), (3, before));
    assert_eq!(weir.import("gps", days_of_fixes("b")), "stored=0 repeats=30 filtered=0 rejected=0");
    weir.assert_verified();
}

#[test]
fn a_compacted_file_is_sliced_by_time_and_sorted_by_key() {
    let weir = Weir::new(GPS);
    weir.import("gps", (0..600_000).map(|at| fix(at % 1000, T0 + at / 1000, 0, 1)).collect::<String>());
    weir.ok(&["compact"]);
    let file = std::fs::File::open(&weir.files("archive/gps")[0]).unwrap();
    let footer =
        ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Required).parse_and_finish(&file).unwrap();
    let times = |group: usize| match footer.row_group(group).column(1).statistics() {
        Some(Statistics::Int64(range)) => (*range.min_opt().unwrap(), *range.max_opt().unwrap()),
        other => panic!("{other:?}"),
    };
    assert!(times(0).1 <= times(1).0);
    let plan = weir.ok(&["sql", "EXPLAIN ANALYZE SELECT * FROM gps WHERE vehicle = '500'"]);
    let pruned = plan.split("page_index_rows_pruned=").nth(1).and_then(|rest| rest.split(',').next()).unwrap();
    let matched: f64 =
        pruned.split("→ ").nth(1).and_then(|rest| rest.strip_suffix(" K matched")).unwrap().parse().unwrap();
    assert!(matched < 40.0, "{pruned}");
    assert_eq!(weir.count("gps WHERE vehicle = '500'"), 600);
}

#[test]
fn a_stream_may_gain_a_column_but_not_change_or_lose_one() {
    let weir = Weir::new(&city());
    weir.import("gps", fix("archived", T0, 0, 1));
    let server = weir.start();
    server.send(fix("logged", T0, 0, 1));
    drop(server);
    weir.edit("\"lat double\"", "'route text', \"lat double\"");
    assert_eq!(
        weir.import("gps", format!("new,{T0},7,0.5,0.5,1\narchived,{T0},,0.5,0.5,1\n")),
        "stored=1 repeats=1 filtered=0 rejected=0"
    );
    for _ in 0..2 {
        assert_eq!(
            weir.rows("SELECT vehicle, route, lat FROM gps ORDER BY 1"),
            ["archived,,0.5", "logged,,0.5", "new,7,0.5"]
        );
        weir.ok(&["compact"]);
    }
    weir.assert_verified();
    weir.edit("route text", "route bigint");
    weir.fails(&["run"], "`route` would change from Utf8 to Int64");
    weir.edit("'route bigint', ", "");
    weir.fails(&["run"], "would lose the column `route`");
}

#[test]
fn a_backup_of_a_running_server_restores() {
    let weir = Weir::new(&city().replace("reference = 40.0", "min_intervals = 2"));
    weir.import("gps", days_of_fixes("a"));
    let server = weir.start();
    server.send(days_of_fixes("b"));
    weir.ok(&["backup", "copy"]);
    weir.assert_verified();
    let at_backup = everything(&weir);
    server.send(days_of_fixes("c"));
    weir.fails(&["backup", "copy"], "not empty");
    server.stop();

    weir.fails(&["restore", "copy"], "not empty");
    std::fs::remove_dir_all(weir.path("data")).unwrap();
    weir.ok(&["restore", "copy"]);
    assert_eq!(everything(&weir), at_backup);
    weir.assert_verified();
}

#[test]
fn a_lost_catalog_is_rebuilt_from_archive_and_log() {
    let weir = Weir::new(&city());
    for vehicle in ["a", "b"] {
        weir.import("gps", days_of_fixes(vehicle));
    }
    // A file that compaction replaced, but had not yet deleted, must not count twice.
    let replaced = weir.files("archive/gps").remove(0);
    let bytes = std::fs::read(&replaced).unwrap();
    weir.ok(&["compact"]);
    std::fs::write(replaced, bytes).unwrap();
    let server = weir.start();
    server.send(days_of_fixes("c"));
    weir.assert_verified();
    let before = everything(&weir);
    drop(server);

    weir.write("data/catalog.sqlite", "");
    weir.fails(&["run"], "weir rebuild-catalog");
    weir.ok(&["rebuild-catalog"]);
    assert_eq!(everything(&weir), before);
    assert_eq!(weir.count("weir_files"), weir.files("archive").len() as u64);
    weir.assert_verified();
}

/// Each `tests/fixtures/format-{version}` was left by a killed server of that format version, and is
/// never rewritten. Its `expected.json` maps queries to their rows.
#[test]
fn data_folders_of_every_format_version_open_whole() {
    for version in 1..=weir_store::FORMAT_VERSION {
        let weir = Weir::from_fixture(&format!("format-{version}"));
        // The recorded indicators rest on references of one interval.
        weir.edit("min_vehicles = 1", "min_vehicles = 1\nmin_intervals = 1");
        let expected = std::fs::read(weir.path("expected.json")).unwrap();
        for (query, rows) in
            serde_json::from_slice::<std::collections::BTreeMap<String, Vec<String>>>(&expected).unwrap()
        {
            assert_eq!(weir.rows(&query), rows, "{query}");
        }
        weir.assert_verified();
    }
}

#[test]
fn a_catalog_from_a_newer_version_is_refused() {
    let weir = Weir::new(GPS);
    weir.import("gps", fix("a", T0, 0, 1));
    let mut catalog = std::fs::read(weir.path("data/catalog.sqlite")).unwrap();
    // SQLite keeps `user_version` here.
    catalog[63] = 99;
    weir.write("data/catalog.sqlite", catalog);
    weir.fails(&["run"], "has format 99");
}
