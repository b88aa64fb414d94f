// The columns that can be drawn over time, and their values.
import type { Stream, Table, View } from "../api/types";
import { groupBy } from "../lists";
import { bucketOf, microsOf, numberOf, select, type Slice } from "./slice";

export interface Trace {
  /** `TABLE.COLUMN` for one of the input, and otherwise the column's name. */
  name: string;
  table: Table;
  column: string;
}

export interface Points {
  times: number[];
  /** Each bucket's extremes, at the times of their rows. A null breaks the line. */
  values: (number | null)[];
}

const LABELS = ["cluster_id", "outlier", "novel", "changed"];

/** A line breaks where rows are this many times further apart than usual. */
const GAP = 10;

export function featuresOf(table: Table | View): string[] {
  const labels = "kind" in table ? (table.kind === "cluster" ? LABELS : ["full"]) : [];
  return table.columns
    .filter(({ type }) => /^(Float|U?Int\d|Decimal|Boolean)/.test(type))
    .map(({ name }) => name)
    .filter((name) => !table.key.includes(name) && !labels.includes(name));
}

/** The furthest table upstream that has the view's key. A join holds its inputs' values itself. */
function inputOf(view: View, tables: (View | Stream)[], key = view.key): Table | undefined {
  const input = tables.find(({ name }) => name === view.input);
  if (!input || !key.every((part) => input.columns.some(({ name }) => name === part))) return undefined;
  return ("kind" in input && inputOf(input, tables, key)) || { ...input, key };
}

export function tracesOf(view: View, tables: (View | Stream)[]): { inputs: Trace[]; own: Trace[] } {
  const of = (table: Table, prefix: string) =>
    featuresOf(table).map((column) => ({ name: prefix + column, table, column }));
  const input = inputOf(view, tables);
  return { inputs: input ? of(input, `${input.name}.`) : [], own: of(view, "") };
}

/** Calls `load` once for each table of `traces`, and returns the result of each column by its trace's name. */
export async function loadByTable<T>(
  traces: Trace[],
  load: (table: Table, columns: string[]) => Promise<T[]>,
): Promise<Map<string, T>> {
  const tables = groupBy(traces, ({ table }) => table).map(async ([table, own]) => {
    const results = await load(
      table,
      own.map(({ column }) => column),
    );
    return own.map(({ name }, index): [string, T] => [name, results[index]!]);
  });
  return new Map((await Promise.all(tables)).flat());
}

/** `GAP` times the median spacing of the ascending `times`, or undefined if there are fewer than two. */
export function getGapThreshold(times: number[]): number | undefined {
  const spacings = times.slice(1).map((time, index) => time - times[index]!);
  const median = spacings.sort((a, b) => a - b)[spacings.length >> 1];
  return median === undefined ? undefined : GAP * median;
}

type Bucket = [first: number, last: number, ...extremes: (number | null)[]];
type Extremes = [low: number | null, lowMicros: number, high: number | null, highMicros: number];

/** Each bucket gives its lowest and highest value, so that no spike is lost. */
export async function loadPoints(slice: Slice, columns: string[], signal: AbortSignal): Promise<Points[]> {
  const micros = microsOf(slice.table);
  const extremes = columns
    .map(numberOf)
    .flatMap((value) => [
      `min(${value})`,
      `first_value(${micros} ORDER BY ${value} ASC NULLS LAST, ${micros} ASC)`,
      `max(${value})`,
      `first_value(${micros} ORDER BY ${value} DESC NULLS LAST, ${micros} DESC)`,
    ]);
  const rest = `GROUP BY ${bucketOf(slice)} ORDER BY 1`;
  const buckets = await select<Bucket>(slice, [`min(${micros})`, `max(${micros})`, ...extremes], rest, signal);
  const gapThreshold = getGapThreshold(buckets.map(([first]) => first)) ?? Infinity;

  return columns.map((_, column) => {
    const points = buckets.flatMap(([first, last, ...values], index) => {
      const [low, lowMicros, high, highMicros] = values.slice(4 * column, 4 * column + 4) as Extremes;
      const own = [{ micros: lowMicros, value: low }];
      if (highMicros !== lowMicros || high !== low) own.push({ micros: highMicros, value: high });
      const nextStart = buckets[index + 1]?.[0] ?? first;
      if (nextStart - first > gapThreshold) own.push({ micros: last + gapThreshold / GAP, value: null });
      return own.sort((a, b) => a.micros - b.micros);
    });
    return { times: points.map(({ micros }) => micros / 1000), values: points.map(({ value }) => value) };
  });
}
