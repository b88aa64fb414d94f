//! Fallbacks and error policies of sources and sinks.

use std::io::Write;
use std::net::TcpListener;
use std::sync::atomic::Ordering::SeqCst;

use crate::harness::*;
use crate::webhook::Webhook;

fn actions(weir: &Weir) -> Vec<String> {
    weir.rows("SELECT component || ' ' || action FROM component_errors ORDER BY time")
}

#[test]
fn a_source_and_a_sink_fail_over_to_other_transports() {
    let (hook, spare) = (Webhook::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    hook.status.store(503, SeqCst);
    let weir = Weir::new(&format!(
        "{SIGNAL}[sources.gauge]\nstream = 'signal'\nformat = 'csv'\nconnect = 'file://missing.csv'\nfallback = 'tcp://{}'\n\
         {}fallback = ['file://spare.jsonl']",
        spare.local_addr().unwrap(),
        hook.sink("out", "signal")
    ));
    let _server = weir.start();
    let mut connection = spare.accept().unwrap().0;
    connection.write_all(readings("a", &[(0, "7")]).as_bytes()).unwrap();
    eventually("the sink", || std::fs::read_to_string(weir.path("spare.jsonl")).is_ok_and(|it| it.contains("7.0")));
    assert_eq!(
        actions(&weir),
        ["sources.gauge retry", "sources.gauge failover", "sinks.out retry", "sinks.out failover"]
    );
    eventually("the word", || weir.count("weir_components WHERE problem = 'it works by its fallback 1'") == 2);
    hook.status.store(200, SeqCst);
    std::thread::sleep(weir_ingest::RETURN_EVERY);
    weir.write("missing.csv", readings("a", &[(1, "8")]));
    eventually("the first addresses", || hook.rows().iter().any(|row| row["value"] == 8.0));
    eventually("the recovery", || weir.count("weir_components WHERE problem IS NOT NULL") == 0);
}

#[test]
fn a_sink_skips_and_records_what_is_refused_or_stops_and_loses_nothing() {
    let (skipping, stopping) = (Webhook::new(), Webhook::new());
    let weir = Weir::new(&format!(
        "{SIGNAL}{}on_error = {{ retries = 0, then = 'skip' }}{}on_error = 'stop'",
        skipping.sink("lax", "signal"),
        stopping.sink("strict", "signal")
    ));
    [&skipping, &stopping].iter().for_each(|hook| hook.status.store(400, SeqCst));
    let server = weir.start();
    server.send(readings("a", &[(0, "1")]));
    eventually("the stop", || weir.count("weir_components WHERE state = 'stopped' AND problem LIKE '%400%'") == 1);
    eventually("the skip", || weir.count("rejects WHERE source = 'sinks.lax' AND payload LIKE '%\"value\":1.0%'") == 1);
    [&skipping, &stopping].iter().for_each(|hook| hook.status.store(200, SeqCst));
    server.send(readings("a", &[(1, "2")]));
    weir.ok(&["flow", "start", "strict"]);
    eventually("the rows", || (skipping.rows().len(), stopping.rows().len()) == (1, 2));
    assert_eq!(skipping.rows()[0]["value"], 2.0);
}

#[test]
fn a_script_hears_of_an_error_and_steers() {
    let source = "[sources.gauge]\nstream = 'signal'\nformat = 'csv'\nconnect = 'file://missing.csv'\n";
    let weir = Weir::new(&format!("{SIGNAL}{source}on_error = {{ retries = 1, script = 'handle.rhai' }}"));
    weir.fails(&["check"], "handle.rhai");
    weir.write(
        "handle.rhai",
        r#"print(error); if error.message.contains("No such file") { suspend("fleet"); "stop" }"#,
    );
    let _server = weir.start();
    eventually("the states", || weir.rows("SELECT state FROM weir_components ORDER BY id") == ["suspended", "stopped"]);
    assert_eq!(actions(&weir), ["sources.gauge retry", "sources.gauge stop"]);
}

#[test]
fn a_policy_that_cannot_work_is_refused() {
    let sink = "[sinks.out]\ninput = 'signal'\nconnect = 'file://out.jsonl'\n";
    for (keys, cause) in [
        ("on_error = 'failover'", "needs a `fallback`"),
        ("on_error = 'skipp'", "did you mean `skip`"),
        ("on_error = 'stop'\nfallback = 'file://other'", "never fails over"),
        ("fallback = 'gopher://host:70'", "not gopher://"),
    ] {
        Weir::new(&format!("{SIGNAL}{sink}{keys}")).fails(&["check"], cause);
    }
}
