import { quoted, sql } from "../api/client";
import type { View } from "../api/types";
import { duration, iso } from "../format";
import { useLoad } from "../load";
import { addIntervals } from "../time";
import { Chart, type Plot } from "../ui/chart";
import { Card, When } from "../ui/parts";
import type { Series } from "./kinds";
import type { Span } from "../ui/span";
import { goTo } from "../ui/timeline";

interface Props {
  view: View;
  series: Series;
  span: Span;
  time: number;
  /** Columns, and the value that each must have, if any. */
  only: Record<string, string | undefined>;
}

/** Longer spans are averaged over several intervals to a point. */
const MOST_POINTS = 2500;

/** The milliseconds between two points of the chart. */
const getPointStep = ({ from, to, step }: Span): number => step * Math.ceil(((to - from) / step + 1) / MOST_POINTS);

async function load({ view, series, span, only }: Props, signal: AbortSignal): Promise<Plot> {
  const step = getPointStep(span);
  const equal = Object.entries(only).filter(([, value]) => value !== undefined);
  const conditions = [
    "time >= $1 AND time <= $2 AND layer <> 'open'",
    series.where,
    ...equal.map(([column], index) => `${quoted(column)} = $${index + 3}`),
  ];
  const rows = await sql<{ point: number } & Record<string, number | null>>(
    `SELECT (CAST(time AS BIGINT) / 1000 - (${span.from - Math.floor(step / 2)})) / ${step} AS point,
       ${series.lines.map((line, index) => `${line.sql} AS v${index}`).join()}
     FROM ${quoted(view.name + (series.suffix ?? ""))} WHERE ${conditions.filter(Boolean).join(" AND ")} GROUP BY 1`,
    [iso(span.from), iso(span.to), ...equal.map(([, value]) => value)],
    signal,
  );
  // A point without a row stays null, so that the line breaks there.
  const byPoint = new Map(rows.map((row) => [row.point, row]));
  const times = Array.from({ length: Math.round((span.to - span.from) / step) + 1 }, (_, point) =>
    addIntervals(span.from, point, step),
  );
  return {
    x: { kind: "time", label: "Time", values: times },
    lines: series.lines.map((line, index) => ({
      ...line,
      values: times.map((_, point) => byPoint.get(point)?.[`v${index}`] ?? null),
    })),
  };
}

/** A series over the slider's span. A click goes to that time. */
export function History(props: Props) {
  const { view, series, span, only, time } = props;
  // Short intervals close faster than a query may answer, so for them the chart follows by the clock.
  const settledEnd = span.step < 5000 ? Math.floor(span.to / 5000) : span.to;
  const plot = useLoad((signal) => load(props, signal), [view.name, series.title, only, span.name, span.step], {
    version: `${settledEnd} ${view.revision}`,
    every: span.step < 5000 ? 15_000 : 60_000,
  });
  const pointStep = getPointStep(span);
  return (
    <Card
      title={series.title}
      note={pointStep > span.step ? `Each point covers ${duration(pointStep / 1000)}.` : undefined}
    >
      <When loaded={plot}>{(data) => <Chart plot={data} marker={time} onPick={goTo} />}</When>
    </Card>
  );
}
