//! Jobs: schedules, periods, programs and failures.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn a_scheduled_job_replaces_its_table_and_a_failed_run_leaves_it() {
    let job = "[jobs.total]\nkind = 'sql'\nschedule = '* * * * * *'\nfile = 'total.sql'";
    let weir = Weir::new(&format!("{GPS}{job}"));
    weir.write("total.sql", "SELECT count(*) AS fixes, sum(10 / CAST(speed AS INT)) AS odd FROM gps");
    let server = weir.start();
    let total = || server.sql("SELECT fixes FROM total").send().unwrap().text().unwrap();
    for count in 1..=2 {
        server.send(fix(count, T0, 0, 5));
        eventually("a scheduled run", || total() == format!(r#"[{{"fixes":{count}}}]"#));
    }
    server.send(fix("parked", T0, 0, 0));
    server.post("/v1/jobs/total/run", "").refused(422, "division by zero");
    weir.fails(&["job", "run", "total"], "division by zero");
    weir.fails(&["job", "run", "other"], "no job `other`");
    assert_eq!(total(), r#"[{"fixes":2}]"#);
    let jobs = server.get("/v1/jobs").ok();
    assert_eq!(jobs[0]["inputs"], serde_json::json!(["gps"]));
    assert!(jobs[0]["next_run"].is_string() && jobs[0]["runs"][0]["status"] == "failed", "{jobs}");
    assert!(weir.count("job_runs WHERE trigger = 'schedule' AND status = 'ok'") >= 2);
    server.stop();
    assert_eq!(weir.files("archive/total").len(), 1);
}

const DAILY: &str = r#"
[jobs.daily]
kind = "sql"
schedule = "0 3 * * *"
period = "day"
query = "SELECT vehicle, count(*) AS fixes FROM gps WHERE time >= $start AND time < $end GROUP BY 1"

[jobs.monthly]
kind = "sql"
after = "daily"
period = "month"
query = "SELECT sum(fixes) AS fixes FROM daily WHERE period_start >= $start AND period_start < $end"

[jobs.total]
kind = "sql"
after = "monthly"
query = "SELECT sum(fixes) AS fixes FROM monthly"
"#;

#[test]
fn a_backfill_fills_local_days_a_rerun_replaces_its_own_and_followers_follow() {
    let weir = Weir::new(&format!("timezone = 'America/Chicago'\n{GPS}{DAILY}"));
    // Every hour from 1 November 2023, whose 5th has 25.
    weir.import("gps", (0..24 * 10).map(|hour| fix("a", T0 - 12 * DAY + 3600 * hour, 0, 1)).collect::<String>());
    let ran = weir.ok(&["job", "run", "daily", "--from", "2023-11-04", "--to", "2023-11-07"]);
    assert!(
        ran.contains("job daily wrote 3 rows for 2023-11-04T05:00:00Z to 2023-11-07T06:00:00Z")
            && ran.contains("job total"),
        "{ran}"
    );
    let days = "SELECT fixes FROM daily ORDER BY period_start";
    assert_eq!([weir.rows(days), weir.rows("FROM total")].concat(), ["24", "25", "24", "73"]);

    weir.import("gps", fix("a", T0 - 8 * DAY + 43_201, 0, 1) + &fix("a", T0 - 7 * DAY + 43_201, 0, 1));
    weir.edit("AS fixes FROM gps", "* 1.0 AS fixes, 1 AS added FROM gps");
    weir.ok(&["job", "run", "daily", "--from", "2023-11-05T12:00", "--to", "2023-11-05T13:00"]);
    std::fs::remove_file(weir.path("data/catalog.sqlite")).unwrap();
    weir.ok(&["rebuild-catalog"]);
    assert_eq!(weir.rows("SELECT fixes, added FROM daily ORDER BY period_start"), ["24.0,", "26.0,1", "24.0,"]);
    assert_eq!(
        weir.rows("SELECT job, trigger, count(*) FROM job_runs GROUP BY 1, 2 ORDER BY 1"),
        ["daily,backfill,4", "monthly,after,2", "total,after,2"]
    );

    weir.edit("SELECT vehicle,", "SELECT true AS vehicle,");
    weir.fails(&["job", "run", "daily", "--from", "2023-11-04", "--to", "2023-11-05"], "--reset");
    weir.ok(&["job", "run", "daily", "--from", "2023-11-04", "--to", "2023-11-06", "--reset"]);
    assert_eq!(weir.rows(days), ["24.0", "26.0"]);
    weir.edit("period = \"day\"", "period = 'hour'");
    weir.fails(&["job", "run", "daily", "--from", "2023-11-04T05:00", "--to", "2023-11-04T06:00"], "overlaps this one");
    weir.edit("period = \"month\"", "");
    weir.edit("WHERE period_start >= $start AND period_start < $end", "");
    weir.fails(&["job", "run", "monthly"], "no longer has one");
    weir.ok(&["job", "run", "monthly", "--reset"]);
    weir.fails(&["job", "run", "daily", "--from", "2999-01-01"], "complete only until");
    weir.fails(&["job", "run", "total", "--from", "2023-11-04"], "has no period");
    weir.fails(&["job", "run", "daily", "--from", "1900-01-01"], "limit of 10000 periods");
    for (old, new, cause) in [
        ("schedule = \"0 3 * * *\"", "after = 'total'", "circle"),
        ("SELECT sum", "SELEC sum", "found: SELEC"),
        ("0 3 * * *", "0 3 30 2 *", "no date that exists"),
        ("after = \"monthly\"", "lags = [1]", "kind \"correlation\""),
        ("after = \"monthly\"", "period = 'day'", "neither $start nor $end"),
    ] {
        weir.edit(old, new);
        weir.fails(&["check"], cause);
        weir.edit(new, old);
    }
}

#[test]
fn missed_runs_are_made_up_once_and_no_period_is_left_out() {
    let job =
        |name: &str, query: &str| format!("[jobs.{name}]\nkind = 'sql'\nschedule = '* * * * * *'\nquery = '{query}'\n");
    let weir = Weir::new(&[GPS, &job("whole", "SELECT 1"), &job("each", "SELECT $start AS began")].concat());
    let server = weir.start();
    eventually("a run", || weir.count("job_runs WHERE job = 'each'") > 0);
    server.stop();
    let stopped = now();
    eventually("four missed runs", || now() > stopped + 4);
    let (restarted, server) = (now(), weir.start());
    eventually("the catching up", || weir.count(&format!("each WHERE to_unixtime(began) >= {restarted}")) > 0);
    server.stop();
    let gapless = "SELECT count(*) = count(DISTINCT began), count(*) = to_unixtime(max(began)) - to_unixtime(min(began)) + 1 FROM each";
    assert_eq!(weir.rows(gapless), ["true,true"]);
    let since = weir.count(&format!("job_runs WHERE job = 'whole' AND to_unixtime(time) >= {restarted}"));
    assert!((1..=now() - restarted + 1).contains(&(since as i64)), "{since}");
}

#[test]
fn a_run_takes_no_period_whose_rows_may_still_come() {
    let job = "[jobs.hours]\nkind = 'sql'\nperiod = 'hour'\nquery = 'SELECT sum(events) AS n FROM traffic WHERE time >= $start AND time < $end'";
    let weir = Weir::new(&(city().replace("\"0s\"", "'2h'") + job));
    let (server, start) = (weir.start(), now() - 5 * 3600);
    server.send((0..300).map(|minute| fix("a", start + 60 * minute + 50, 0, 9)).collect::<String>());
    weir.ok(&["job", "run", "hours"]);
    assert_eq!(weir.rows("SELECT n, period_end < now() - INTERVAL '119 minutes' FROM hours"), ["60,true"]);
}

fn program(settings: &str, script: &str) -> Weir {
    let weir = Weir::new(&format!("{GPS}[jobs.own]\nkind = 'command'\ncommand = ['sh', 'job.sh']\n{settings}"));
    weir.write("job.sh", script);
    weir
}

#[test]
fn a_program_gets_its_period_and_a_token_for_its_tables_and_no_secret() {
    let settings = "period = 'day'\ntables = ['gps']\npass_env = ['SHARED']\n[tokens.all]\nscope = 'admin'\nsecret = { env = 'SECRET' }";
    let script = "echo $WEIR_URL $WEIR_TOKEN > access; while [ ! -e done ]; do sleep 0.05; done\n\
        printf 'id,n,share,at,local,flag,env\\n007,1,1,%s,2023-11-13 01:00:00,True,%s\\n8,2,,,,false,=1\\n' $WEIR_START \"$SECRET-$SHARED\"";
    let weir = program(settings, script).with_env("SECRET", "0123456789abcdef").with_env("SHARED", "yes");
    weir.import("gps", fix("a", T0, 0, 1));
    let access = || std::fs::read_to_string(weir.path("access")).ok().filter(|text| text.ends_with('\n'));
    let ask = |path: &str, body: &'static str| {
        let (access, http) = (access().unwrap(), http_client());
        let (url, token) = access.trim().split_once(' ').unwrap();
        http.post(format!("{url}{path}")).bearer_auth(token).body(body)
    };
    let mut run =
        Process(weir.command(&["job", "run", "own", "--from", "2023-11-13", "--to", "2023-11-14"]).spawn().unwrap());
    eventually("the program", || access().is_some());
    assert_eq!(ask("/v1/sql", "SELECT vehicle FROM gps").ok()[0]["vehicle"], "a");
    ask("/v1/sql", "SELECT * FROM rejects").refused(400, "not found");
    ask("/v1/streams/gps", "").refused(403, "write");
    ask("/control/backup", "").refused(404, "no route");
    weir.write("done", "");
    assert!(run.0.wait().unwrap().success() && ask("/v1/sql", "SELECT 1").send().is_err());
    assert_eq!(
        weir.rows("SELECT id, n + 1, share, at, local + INTERVAL '1 hour', NOT flag, env FROM own ORDER BY n"),
        ["007,2,1,2023-11-13T00:00:00Z,2023-11-13T02:00:00Z,false,'-yes", "8,3,,,,true,'=1"]
    );
}

#[test]
fn a_program_is_retried_and_ended_with_its_children_and_a_crash_leaves_no_partial_output() {
    let flaky = "echo x >> tries; echo n; wc -l < tries; [ $(wc -l < tries) -ge 3 ] || { echo not yet >&2; exit 3; }";
    let weir = program("retries = 2\nretry_after = '10ms'\ntimeout = '1h'", flaky);
    weir.ok(&["job", "run", "own"]);
    let failed = "failed,the program ended with exit status: 3: not yet";
    assert_eq!(
        weir.rows("SELECT attempt, status, error FROM job_runs ORDER BY 1"),
        [&format!("1,{failed}"), &format!("2,{failed}"), "3,ok,"]
    );

    let child = || std::fs::read_to_string(weir.path("child")).ok().and_then(|text| text.trim().parse::<i32>().ok());
    let has_ended =
        |id: i32| std::fs::read_to_string(format!("/proc/{id}/stat")).map_or(true, |state| state.contains(") Z"));
    weir.write("job.sh", "echo n; echo 9; echo $$ > child; exec sleep 1000");
    let run = Process(weir.command(&["job", "run", "own"]).spawn().unwrap());
    eventually("the program", || child().is_some());
    run.signal(Signal::KILL);
    eventually("its end", || has_ended(child().unwrap()));
    weir.write("job.sh", "echo n; echo 9; sleep 1000 & echo $! > child; wait");
    weir.edit("retries = 2\nretry_after = '10ms'\ntimeout = '1h'", "timeout = '2s'");
    weir.fails(&["job", "run", "own"], "time limit of 2s");
    eventually("its child's end", || has_ended(child().unwrap()));
    weir.write("job.sh", "echo a,b; echo 1");
    weir.fails(&["job", "run", "own"], "output as csv");
    weir.write("job.sh", "echo 'a;b'; echo '1;2'");
    weir.fails(&["job", "run", "own"], "bare commas");
    assert_eq!(weir.rows("FROM own"), ["3"]);

    weir.write(
        "job.sh",
        "echo section,phone,code,level,slot; echo 1.10,+358,12E3,NA,2024-03-21 08:00-09:00; echo 1.1,+1,5,2,",
    );
    weir.edit("timeout = '2s'", "timeout = '2s'\ntext = ['section']");
    weir.ok(&["job", "run", "own"]);
    assert_eq!(weir.rows("SELECT section, phone, code, level + 1 FROM own"), ["1.10,+358,12E3,", "1.1,+1,5,3"]);
    assert_eq!(weir.rows("SELECT max(slot) FROM own"), ["2024-03-21 08:00-09:00"]);

    weir.write("job.sh", r#"echo '{"id": "1", "list": [1.5]}'"#);
    weir.edit("timeout = '2s'", "output = 'json'");
    weir.ok(&["job", "run", "own"]);
    assert_eq!(weir.json("FROM own"), [serde_json::json!({"id": "1", "list": [1.5]})]);
}
