//! `exec` views, scripts and scenarios. The programs are shell scripts, so that no other language is needed.

use serde_json::json;

use crate::harness::*;
use crate::webhook::Webhook;

const EXEC: &str = "[views.model]\nkind = 'exec'\ninput = 'signal'\ninterval = '1m'\ncommand = ['sh', 'model.sh']\n\
    columns = ['total double']\n";
/// Prints the sum of the values, times the number among its parameters.
const SUM: &str = r#"awk -F'"value":' -v k="$(echo "$WEIR_PARAMETERS" | tr -dc 0-9)" '{ s += $2 } END { print "{\"total\": " s * (k ? k : 1) "}" }'"#;

fn modelled(keys: &str, before: &str) -> Weir {
    let weir = Weir::new(&format!("{SIGNAL}{EXEC}{keys}\n"));
    weir.write("model.sh", format!("{before}\n{SUM}"));
    weir
}

fn await_totals(weir: &Weir, expected: &str) {
    eventually(expected, || weir.rows("SELECT CAST(total AS INT) FROM model ORDER BY time").join(" ") == expected);
}

const MINUTES: [(i64, &str); 5] = [(0, "1"), (30, "2"), (60, "4"), (180, "8"), (240, "0")];

#[test]
fn a_program_gives_each_interval_with_its_history_and_is_corrected() {
    let hook = Webhook::new();
    let below =
        "[views.twice]\nkind = 'window'\ninput = 'model'\nwindow = { rows = 2 }\nselect = ['sum(total) AS both']";
    let weir = modelled(&format!("history = '1m'\n{below}{}", hook.sink("out", "twice")), "");
    let server = weir.start();
    server.send(readings("a", &MINUTES));
    await_totals(&weir, "3 7 8");
    eventually("the sink", || hook.rows().len() == 3);
    assert!(hook.rows().iter().zip([3.0, 10.0, 15.0]).all(|(row, both)| row["both"] == both && row["_revision"] == 0));
    server.send(readings("b", &[(59, "16")]));
    await_totals(&weir, "19 23 8");
    weir.assert_verified();
    weir.write("model.sh", SUM.replace("s += $2", "s += 1"));
    await_totals(&weir, "3 4 1");
}

#[test]
fn a_program_that_crashes_or_hangs_goes_on_from_its_cursor_and_holds_up_nothing() {
    let weir = modelled(
        "timeout = '2s'",
        "[ -e hang ] && { touch hung; sleep 600; }\n[ -e crash ] && { echo broken >&2; exit 3; }",
    );
    weir.write("hang", "");
    weir.edit("[views.", "[jobs.sum]\nkind = 'sql'\nquery = 'SELECT sum(total) FROM model'\n[views.");
    let server = weir.start();
    server.send(readings("a", &MINUTES[..3]));
    eventually("the program", || weir.path("hung").exists());
    assert!(server.send(readings("a", &MINUTES[3..])).starts_with("ok stored=2"));
    eventually("the timeout", || weir.count("component_errors WHERE error LIKE '%`timeout` of 2s'") > 0);
    std::fs::rename(weir.path("hang"), weir.path("crash")).unwrap();
    eventually("the crash", || weir.count("weir_components WHERE problem LIKE '%status: 3: broken'") == 1);
    assert_eq!(weir.count("model"), 0);
    weir.write("wait.rhai", "settle()");
    [&["job", "run", "sum"][..], &["script", "wait.rhai"]]
        .iter()
        .for_each(|command| drop(weir.fails(command, "broken")));
    drop(server);
    std::fs::remove_file(weir.path("crash")).unwrap();
    let _server = weir.start();
    await_totals(&weir, "3 4 8");
    weir.assert_verified();
}

#[test]
fn bad_output_is_an_error_that_is_skipped_or_left_to_the_fallback() {
    for (bad, cause) in [("none", "not a JSON object"), ("\"x\"", "does not fit")] {
        let before = format!("case $WEIR_START in *:01:00Z) echo '{{\"total\": {bad}}}'; exit; esac");
        let weir = modelled("on_error = { retries = 0, then = 'skip' }", &before);
        weir.import("signal", readings("a", &MINUTES));
        await_totals(&weir, "3 8 0");
        assert_eq!(weir.rows("SELECT reason, events FROM model_skipped"), ["failed,1"]);
        assert_eq!(weir.count(&format!("component_errors WHERE error LIKE '%{cause}%'")), 1, "{bad}");
        weir.assert_verified();
        weir.edit("on_error = { retries = 0, then = 'skip' }", "fallback = ['echo', '{\"total\": -1}']");
        await_totals(&weir, "3 -1 8 0");
        assert_eq!(weir.rows("SELECT reason FROM model_skipped"), ["fallback"]);
        weir.assert_verified();
    }
}

#[test]
fn non_finite_output_is_null() {
    let output = r#"{"total": NaN, "n": -inf, "s": "nan"}
        {"total": "1.#INF", "n": 1e999, "s": "Infinity"}
        {"total": 2, "n": 3, "s": "x"}"#;
    let weir = modelled("", "cat output.json; exit");
    weir.write("output.json", output);
    weir.edit("'total double'", "'total double', 'n bigint', 's text'");
    weir.import("signal", readings("a", &MINUTES[..1]));
    assert_eq!(weir.rows("SELECT total, n, s FROM model ORDER BY s"), [",,Infinity", ",,nan", "2.0,3,x"]);
}

#[test]
fn rows_pass_through_a_program_as_arrow_with_their_own_times() {
    let keys = "command = ['cat']\nformat = 'arrow'\ntogether = true\nhistory = '5m'\ncolumns = ['value double', 'sensor text']";
    let weir = Weir::new(&format!("{SIGNAL}[views.model]\nkind = 'exec'\ninput = 'signal'\ninterval = '1m'\n{keys}"));
    weir.import("signal", (0..3000).map(|at| format!("00{},{},{at}\n", at % 7, T0 + 50 * at)).collect::<String>());
    let all = |table: &str| weir.rows(&format!("SELECT time, sensor, value FROM {table} ORDER BY 1"));
    assert_eq!((all("model"), weir.count("model")), (all("signal"), 3000));
    weir.assert_verified();
}

#[test]
fn the_api_can_tune_a_program_and_never_name_one() {
    let weir = modelled("", "");
    let server = weir.start();
    let own = json!({"kind": "exec", "input": "signal", "interval": "1m", "command": ["sh", "model.sh"], "columns": ["total double"]});
    let with = |key: &str, value| {
        let mut changed = own.clone();
        changed[key] = value;
        changed
    };
    server.put("/v1/views/other", &own).refused(422, "only in the configuration file");
    for (key, value) in [("command", json!(["id"])), ("fallback", json!(["id"])), ("pass_env", json!(["SECRET"]))] {
        server.put("/v1/views/model", with(key, value.clone())).refused(422, "only in the configuration file");
        let scenario = json!({"kind": "scenario", "view": "model", "set": {"model": {key: value}}});
        server.put("/v1/jobs/trick", scenario).refused(422, "");
    }
    let sink = |key: &str, value| json!({"input": "signal", "connect": "tcp://127.0.0.1:1", key: value});
    server.put("/v1/sinks/out", sink("on_error", json!({"script": "x"}))).refused(422, "a program");
    server.put("/v1/sinks/out", sink("on_error", json!([0, "stop", "model.sh"]))).refused(422, "invalid type");
    let leak = json!({"input": "signal", "connect": "http://127.0.0.1:1", "headers": {"x": ["PATH"]}});
    server.put("/v1/sinks/out", leak).refused(422, "{ env =");
    server.put("/v1/sinks/out", sink("fallback", json!(["file://x"]))).refused(422, "file://");
    server.put("/v1/sinks/out", sink("fallback", json!("POSTGRES://127.0.0.1/db"))).refused(422, "postgres://");
    server.put("/v1/views/model", with("on_error", json!("skip"))).ok();
    server.put("/v1/views/model", with("parameters", json!({"k": 2}))).ok();
}

#[test]
fn a_script_finds_wires_tunes_and_reruns_a_flow() {
    let weir = modelled("attributes = { county = 'north' }", "");
    weir.import("signal", readings("a", &MINUTES));
    let _server = weir.start();
    weir.write(
        "plan.rhai",
        r#"let model = find(#{ county: args[0] })[0];
        suspend(model);
        define("views.sum", #{ kind: "window", input: model.name, window: #{ rows: 9 }, select: ["sum(total) AS so_far"] });
        set(model.id, #{ parameters: #{ k: 2 } });
        try { start("nothing"); } catch (why) { print(why); }
        start(model);
        settle();
        scenario("wet", #{ view: "sum", to: "2023-11-13T00:02:00Z", set: #{ model: #{ parameters: #{ k: 10 } } } });
        for table in ["sum", "wet"] { print(sql(`SELECT max(so_far) AS most FROM ${table} WHERE so_far > ?`, [0])[0].most); }"#,
    );
    assert_eq!(weir.ok(&["script", "plan.rhai", "north"]), "there is no such component\n30.0\n70.0\n");
    assert_eq!(
        weir.json("SELECT DISTINCT parameters AS p FROM wet"),
        [json!({"p": r#"{"model":{"parameters":{"k":10}}}"#})]
    );
    weir.assert_verified();
    weir.write("bad.rhai", "\nimport \"plan\";");
    weir.fails(&["script", "bad.rhai"], "line 2");
}
