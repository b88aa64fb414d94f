// A catchment's rain and flow around one time, as charts.
import type { ViewRow } from "../api/types";
import { addIntervals } from "../time";
import type { Plot } from "../ui/chart";
import type { Mark } from "../ui/marks";
import { MUTED, SERIES } from "../ui/theme";
import { hourly } from "./runoff";

/** The fewest and the most intervals of the past. Between them, it is twice as long as the forecast. */
const LEAST_PAST = 24;
export const MOST_PAST = 500;

const LACKING = SERIES[4];

/** `issued` are the rows of the interval at `time`, and `past` the present rows of others. */
export function plotsOf(past: ViewRow[], issued: ViewRow[], time: number, step: number, threshold?: number | null) {
  const pointOf = (row: ViewRow) => Math.round((Date.parse(row.valid_at!) - time) / step);
  const known = [...past.filter((row) => pointOf(row) < 0), ...issued];
  const rows = new Map(known.map((row) => [pointOf(row), hourly(row, step)]));
  const ahead = Math.max(1, issued.length);
  const behind = Math.min(MOST_PAST, Math.max(LEAST_PAST, 2 * ahead));
  const points = Array.from({ length: behind + ahead + 1 }, (_, index) => index - behind);
  const timeOf = (point: number) => addIntervals(time, point, step);
  const values = (column: "rain" | "runoff" | "flow", first = -behind, last = ahead) =>
    points.map((point) => (point >= first && point <= last ? (rows.get(point)?.[column] ?? null) : null));

  const marks: Mark[] = [{ look: "band", colour: MUTED, from: time, to: timeOf(ahead) }];
  // An interval without input has no row.
  for (const point of points.filter((point) => point < ahead && rows.get(point)?.status !== "ok")) {
    marks.push({ look: "tick", colour: LACKING, from: timeOf(point), to: timeOf(point + 1) });
  }
  const shared = { x: { kind: "time", label: "Time", values: points.map(timeOf) }, marks, leastTop: 1 } as const;
  const rain: Plot = {
    ...shared,
    lines: [
      { label: "Rain, mm/h", values: values("rain"), look: "bars", colour: SERIES[5] },
      { label: "Runoff", values: values("runoff"), look: "bars", colour: SERIES[0] },
    ],
  };
  const flow: Plot = {
    ...shared,
    lines: [
      { label: "Flow, m³/s", values: values("flow", -behind, 0) },
      { label: "Forecast", values: values("flow", 0), look: "dashed" },
      ...(threshold ? [{ label: "Threshold", values: points.map(() => threshold), reference: true }] : []),
    ],
  };
  return { rain, flow };
}
