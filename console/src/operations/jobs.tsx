import { get, sql } from "../api/client";
import type { Job, Run } from "../api/types";
import { count, duration, moment } from "../format";
import { useLoad } from "../load";
import type { PageProps } from "../page";
import { linkWith } from "../route";
import { Badge, Card, When } from "../ui/parts";
import { Table } from "../ui/table";
import { RunButton } from "./run-button";

const MOST_RUNS = 500;

export function lastRun({ runs }: Job): Run | undefined {
  return runs.toSorted((a, b) => Date.parse(a.time) - Date.parse(b.time)).at(-1);
}

const outcome = (run?: Run) => run && <Badge tone={run.status === "ok" ? "good" : "bad"}>{run.status}</Badge>;

export function Jobs({
  about,
  route: {
    params: { job },
  },
}: PageProps) {
  const jobs = useLoad((signal) => get<Job[]>("jobs", signal), [], { every: 5000 });
  const runs = useLoad(
    (signal) =>
      sql<Run>(
        `SELECT * FROM job_runs ${job ? "WHERE job = $1" : ""} ORDER BY time DESC LIMIT ${MOST_RUNS}`,
        job ? [job] : [],
        signal,
      ),
    [job],
    { every: 5000 },
  );
  const reload = () => {
    jobs.reload();
    runs.reload();
  };
  return (
    <>
      <Card title="Jobs">
        <When loaded={jobs}>
          {(rows) => (
            <Table
              rows={rows}
              none="There are no jobs. Add a [jobs.NAME] section to the configuration, and run weir reload."
              chosen={({ name }) => name === job}
              columns={[
                { title: "Job", cell: ({ name }) => <a href={linkWith({ job: name })}>{name}</a> },
                { title: "Kind", cell: (row) => row.kind },
                { title: "Runs", cell: (row) => row.schedule ?? (row.after ? `after ${row.after}` : "when asked") },
                { title: "Next", cell: (row) => moment(row.next_run) },
                {
                  title: "Last",
                  cell: (row) => (
                    <>
                      {moment(lastRun(row)?.time)} {outcome(lastRun(row))}
                    </>
                  ),
                },
                { title: "", cell: ({ name }) => about.admin && <RunButton key={name} job={name} onDone={reload} /> },
              ]}
            />
          )}
        </When>
      </Card>
      <Card
        title={job ? `History of ${job}` : "History"}
        note={`The latest tries, up to ${MOST_RUNS}.`}
        tools={
          job && (
            <a class="button" href={linkWith({ job: undefined })}>
              All jobs
            </a>
          )
        }
      >
        <When loaded={runs}>
          {(rows) => (
            <Table
              rows={rows}
              none="Nothing has run yet."
              step={25}
              columns={[
                { title: "Started", cell: (row) => moment(row.time) },
                { title: "Job", cell: (row) => row.job },
                { title: "Status", cell: outcome },
                { title: "Trigger", cell: (row) => row.trigger },
                { title: "Period", cell: (row) => moment(row.period_start) },
                { title: "Try", kind: "number", cell: (row) => count(row.attempt) },
                { title: "Took", kind: "number", cell: (row) => duration(row.seconds) },
                { title: "Rows", kind: "number", cell: (row) => count(row.rows) },
                { title: "Error", kind: "long", cell: (row) => row.error },
              ]}
            />
          )}
        </When>
      </Card>
    </>
  );
}
