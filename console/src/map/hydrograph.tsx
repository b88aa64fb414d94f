// A catchment's rain and flow so far, and its forecast as it was issued at the time that is shown.
import { useMemo } from "preact/hooks";
import { quoted, sql, unlessRefused } from "../api/client";
import type { View, ViewRow } from "../api/types";
import { iso, moment } from "../format";
import { useLoad } from "../load";
import { Chart } from "../ui/chart";
import { Card, Failure } from "../ui/parts";
import type { Span } from "../ui/span";
import { goTo } from "../ui/timeline";
import { MOST_PAST, plotsOf } from "./hydrograph-plots";
import { type Outlook, OutlookFigures } from "./outlook";
import { isPresent, outlookOf, slowest } from "./runoff";

interface Props {
  view: View;
  span: Span;
  time: number;
  rows: ViewRow[];
  chosen?: string;
}

async function load(view: string, catchment: string | undefined, from: number, to: number, signal: AbortSignal) {
  const within = "catchment = $1 AND time >= $2 AND time < $3 AND layer <> 'open'";
  const parameters = [catchment ?? "", iso(from), iso(to)];
  const [past, outlooks] = await Promise.all([
    sql<ViewRow>(
      `SELECT valid_at, rain, runoff, flow, status FROM ${quoted(view)} WHERE ${within} AND valid_at = time`,
      parameters,
      signal,
    ),
    unlessRefused(sql<Outlook>(`SELECT * FROM ${quoted(outlookOf(view))} WHERE ${within}`, parameters, signal)),
  ]);
  return { past, outlooks };
}

function doubtOf(row?: ViewRow): string | undefined {
  if (!row || row.status === "no_data")
    return "No data: this interval's rain is not known, and so neither is its flow.";
  if (row.status === "incomplete")
    return "Incomplete: some rain, here or upstream, was not measured. The flow may be higher.";
  if (row.status === "partial")
    return `Partial: ${Math.floor(100 * row.coverage!)}% of the rain is known, by area and readings.`;
}

export function Hydrograph({ view, span: { step, to: last }, time, rows, chosen }: Props) {
  const catchment = useMemo(() => chosen ?? slowest(rows), [chosen, rows]);
  const issued = useMemo(() => rows.filter((row) => row.catchment === catchment), [catchment, rows]);
  // The forecast comes with the frame, and the rest is read in blocks, so playback needs no query for each step.
  const block = MOST_PAST * step;
  const start = Math.floor(time / block) * block;
  const { data, error } = useLoad(
    (signal) => load(view.name, catchment, start - block, start + 2 * block, signal),
    [view.name, catchment, step],
    { version: `${start} ${last} ${view.revision}`, every: 60_000 },
  );
  const outlook = data?.outlooks?.find((each) => Date.parse(each.time) === time);
  const threshold = (outlook ?? data?.outlooks?.at(-1))?.threshold;
  const plots = useMemo(() => data && plotsOf(data.past, issued, time, step, threshold), [data, issued, time]);
  if (!catchment) return null;
  const doubt = doubtOf(issued.find(isPresent));
  const chart = { stack: "hydrograph", onPick: (picked: number) => goTo(Math.min(picked, last)) };
  return (
    <Card title={`Hydrograph of ${catchment}`} note={`Forecast as of ${moment(time)}. Amber: data lacking.`}>
      <Failure error={error} />
      {!data && !error && <p class="note waiting">Loading…</p>}
      {outlook && <OutlookFigures outlook={outlook} />}
      {plots && <Chart {...chart} plot={plots.rain} height={100} />}
      {plots && <Chart {...chart} plot={plots.flow} height={180} />}
      {doubt && <p class="notice warn">{doubt}</p>}
    </Card>
  );
}
