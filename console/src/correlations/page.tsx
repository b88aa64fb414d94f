import { get, quoted, sql } from "../api/client";
import type { Job } from "../api/types";
import { count, decimal, moment, NOTHING, probability, words } from "../format";
import { useLoad } from "../load";
import { RunButton } from "../operations/run-button";
import type { PageProps } from "../page";
import { go, link, linkWith } from "../route";
import { Card, Choice, Empty, Tabs, When } from "../ui/parts";
import { Table } from "../ui/table";
import { type Correlation, Pairs } from "./pairs";

const EXAMPLE = `[jobs.rain]
kind = "correlation"
schedule = "daily"
x = "SELECT area, time, indicator FROM traffic"
y = "SELECT area, time, rain FROM weather"`;

/** One period's rows, the strongest first. A job has no table until it has run. */
async function load(job: string, period: string | undefined, signal: AbortSignal) {
  const columns = await sql<{ column_name: string }>(
    "SELECT column_name FROM information_schema.columns WHERE table_name = $1",
    [job],
    signal,
  );
  const has = (name: string) => columns.some((column) => column.column_name === name);
  if (!has("r_adjusted")) return { rows: [], periods: [] };
  const from = `FROM ${quoted(job)}`;
  const starts = has("period_start")
    ? await sql<{ name: string }>(`SELECT DISTINCT period_start AS name ${from} ORDER BY 1 DESC`, [], signal)
    : [];
  const shown = (starts.find(({ name }) => name === period) ?? starts[0])?.name;
  const rows = await sql<Correlation>(
    `SELECT * ${from} ${shown ? "WHERE period_start = $1" : ""} ORDER BY abs(r_adjusted) DESC NULLS LAST, key, lag`,
    shown ? [shown] : [],
    signal,
  );
  return { rows, shown, periods: starts.map(({ name }) => ({ name, title: moment(name) })) };
}

/** The coefficient and its 95% interval, on a line from −1 to 1. The dot is hollow unless it is significant. */
function Interval({ row: { r_adjusted, low, high, q, status } }: { row: Correlation }) {
  if (r_adjusted == null || low == null || high == null) return <span class="note">{words(status)}</span>;
  const at = (r: number) => `${50 + 48 * r}%`;
  return (
    <span class="interval">
      <svg aria-hidden="true">
        <line class="axis" x1={at(-1)} x2={at(1)} y1="50%" y2="50%" />
        <line class="zero" x1="50%" x2="50%" y1="0" y2="100%" />
        <line class="range" x1={at(low)} x2={at(high)} y1="50%" y2="50%" />
        <circle class={(q ?? 1) <= 0.05 ? "significant" : undefined} cx={at(r_adjusted)} cy="50%" r="4" />
      </svg>
      {decimal(low)} to {decimal(high)}
    </span>
  );
}

function Ranking({ job, route: { params } }: PageProps & { job: Job }) {
  const loaded = useLoad((signal) => load(job.name, params.period, signal), [job.name, params.period], {
    refresh: job.runs.map((run) => run.time).join(),
  });
  return (
    <When loaded={loaded}>
      {({ rows, periods, shown }) => {
        const chosen = rows.find(({ key, lag }) => key === params.key && String(lag) === params.lag) ?? rows[0];
        if (!chosen)
          return (
            <Empty title={`${job.name} has no results yet`}>
              <p>
                They appear here after a run that finds data. Its{" "}
                <a href={link("operations", "jobs", { job: job.name })}>history</a> shows any failures.
              </p>
            </Empty>
          );
        return (
          <div class="correlations">
            <Card
              title="Strongest links"
              note="Ranked by r after the daily cycle is removed. A filled dot is significant, with q ≤ 0.05."
              tools={
                shown && <Choice label="Period" value={shown} options={periods} onChange={(period) => go({ period })} />
              }
            >
              <Table
                rows={rows}
                none=""
                chosen={(row) => row === chosen}
                columns={[
                  { title: "Key", cell: ({ key, lag }) => <a href={linkWith({ key, lag: String(lag) })}>{key}</a> },
                  { title: "Adjusted r", kind: "number", cell: (row) => <b>{decimal(row.r_adjusted)}</b> },
                  { title: "95% interval, from −1 to 1", cell: (row) => <Interval row={row} /> },
                  { title: "Lag", kind: "number", cell: (row) => `${row.lag} h` },
                  { title: "q", kind: "number", cell: (row) => probability(row.q) },
                  { title: "Pairs", kind: "number", cell: (row) => count(row.n) },
                  ...(rows.some((row) => row.station)
                    ? [{ title: "Station", cell: (row: Correlation) => row.station ?? NOTHING }]
                    : []),
                ]}
              />
            </Card>
            <Pairs job={job} row={chosen} />
          </div>
        );
      }}
    </When>
  );
}

export function CorrelationsPage(page: PageProps) {
  const loaded = useLoad((signal) => get<Job[]>("jobs", signal), [], { every: 10_000 });
  return (
    <When loaded={loaded}>
      {(all) => {
        const jobs = all.filter(({ kind }) => kind === "correlation");
        const job = jobs.find(({ name }) => name === page.route.subject) ?? jobs[0];
        if (!job) {
          return (
            <Empty title="No correlations yet">
              <p>
                A correlation job says where one series moves with another. Add one to the configuration, and run{" "}
                <code>weir reload</code>.
              </p>
              <pre>{EXAMPLE}</pre>
            </Empty>
          );
        }
        return (
          <>
            <div class="bar">
              <Tabs
                label="Jobs"
                current={job.name}
                tabs={jobs.map(({ name }) => ({ name, href: link("correlations", name) }))}
              />
              {page.about.admin && <RunButton key={job.name} job={job.name} onDone={loaded.reload} />}
            </div>
            <Ranking {...page} job={job} />
          </>
        );
      }}
    </When>
  );
}
