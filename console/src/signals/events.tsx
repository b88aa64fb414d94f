// What is marked on the charts: regime changes, outliers and alerts.
import { SEVERITIES } from "../alerts/state";
import { sql, unlessRefused } from "../api/client";
import type { Alert, View } from "../api/types";
import { iso, moment } from "../format";
import { link, linkWith } from "../route";
import type { Mark } from "../ui/marks";
import { Badge, Card } from "../ui/parts";
import { Table } from "../ui/table";
import { INK } from "../ui/theme";
import { lineageOf } from "../views";
import { bucketOf, microsOf, type Range, select, type Slice } from "./slice";

const MOST_ALERTS = 200;

const CHANGE = { look: "line", colour: "#7b3294" } as const;
const OUTLIER = { look: "tick", colour: INK } as const;

/** At most one of each kind for a bucket. */
export async function loadFlags(slice: Slice, signal: AbortSignal) {
  const first = (flag: string) => `min(CASE WHEN ${flag} THEN ${microsOf(slice.table)} END)`;
  const rows = await select<[number | null, number | null]>(
    slice,
    [first("changed"), first("outlier")],
    `AND (changed OR outlier) GROUP BY ${bucketOf(slice)}`,
    signal,
  );
  return [CHANGE, OUTLIER].flatMap((style, kind) =>
    rows.flatMap((row): Mark[] => (row[kind] == null ? [] : [{ ...style, from: row[kind] / 1000 }])),
  );
}

/** The key's alerts on the view, on what it is made from, and on what is made from it. */
export function loadAlerts(view: View, views: View[], key: string | undefined, range: Range, signal: AbortSignal) {
  const below = views.map(({ name }) => name).filter((name) => lineageOf(name, views).includes(view.name));
  const tables = [...lineageOf(view.name, views), ...below];
  const own = [iso(range.from), iso(range.to + 1), ...(key === undefined ? [] : [key])];
  // An alert of silence starts after the last row.
  const started = range.to < Date.parse(view.last_time!) ? "start_time < $2" : "(start_time < $2 OR end_time IS NULL)";
  const query = `SELECT * FROM alerts WHERE (end_time IS NULL OR end_time >= $1) AND ${started}
    ${key === undefined ? "" : "AND (key = $3 OR key IS NULL)"}
    AND input IN (${tables.map((_, index) => `$${own.length + index + 1}`).join()})
    ORDER BY start_time DESC LIMIT ${MOST_ALERTS}`;
  return unlessRefused(sql<Alert>(query, [...own, ...tables], signal));
}

export const bandOf = ({ severity, start_time, end_time }: Alert, end: number): Mark => ({
  look: "band",
  colour: SEVERITIES[severity].colour,
  from: Date.parse(start_time),
  to: end_time ? Date.parse(end_time) : end,
});

export function MarkLegend({ marks }: { marks: Mark[] }) {
  const styles = [
    { label: "Regime change", ...CHANGE },
    { label: "Outlier", ...OUTLIER },
    ...Object.entries(SEVERITIES).map(([name, { colour }]) => ({ label: `Alert: ${name}`, look: "band", colour })),
  ];
  return (
    <ul class="keys" aria-label="Marks">
      {styles
        .filter(({ colour }) => marks.some((mark) => mark.colour === colour))
        .map(({ label, look, colour }) => (
          <li key={label}>
            <i class={look} style={{ color: colour }} />
            {label}
          </li>
        ))}
    </ul>
  );
}

export function SpanAlerts({ alerts }: { alerts: Alert[] | null }) {
  return (
    <Card title="Alerts in this span">
      <Table
        rows={alerts ?? []}
        none={alerts ? "There are none." : "Your token may not read alerts."}
        step={8}
        columns={[
          {
            title: "Started",
            cell: ({ start_time }) => (
              <a href={linkWith({ time: start_time, play: undefined })}>{moment(start_time)}</a>
            ),
          },
          {
            title: "Alert",
            kind: "long",
            cell: ({ severity, rule, message, end_time }) => (
              <>
                <Badge tone={end_time ? "plain" : SEVERITIES[severity].tone}>{end_time ? "cleared" : severity}</Badge>{" "}
                <a href={link("alerts", undefined, { rule })}>{message}</a>
              </>
            ),
          },
        ]}
      />
    </Card>
  );
}
