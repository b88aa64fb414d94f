// Each trace's reading at one time. The charts' buckets hold only extremes, so readings have a query of their own.
import { useLoad } from "../load";
import { HOUR } from "../time";
import { type Focus, getPollInterval } from "./follow";
import { microsOf, numberOf, select, type Slice, timeOf } from "./slice";
import { getGapThreshold, loadByTable, type Trace } from "./traces";

export interface Reading {
  /** The time of the key's latest row at or before the requested time. */
  time: number;
  value: number | null;
  /** Whether the key had stopped reporting by the requested time. */
  isStale: boolean;
}

/** The number of rows from which a key's usual spacing is estimated. */
const ROW_COUNT = 10;
/** Tried in turn before the whole span, so that a key which reports often costs a short scan. */
const LOOKBACKS_MS = [60_000, HOUR];
/** A reading is not stale sooner, because keys arrive in separate batches. */
const MIN_STALE_MS = 5000;
/** The age at which a reading is stale if its key has no other row to give a spacing. */
const DEFAULT_STALE_MS = 60_000;
const MAX_POLL_MS = 5000;

type ReadingRow = [micros: number, ...values: (number | null)[]];

/** The reading of each of `columns` at `slice.to`, or undefined if the slice has no row. */
async function loadReadings(slice: Slice, columns: string[], signal: AbortSignal): Promise<(Reading | undefined)[]> {
  const expressions = [microsOf(slice.table), ...columns.map(numberOf)];
  const newestFirst = `ORDER BY ${timeOf(slice.table)} DESC LIMIT ${ROW_COUNT}`;
  const starts = LOOKBACKS_MS.map((lookback) => slice.to - lookback).filter((from) => from > slice.from);
  let rows: ReadingRow[] = [];
  for (const from of [...starts, slice.from]) {
    rows = await select<ReadingRow>({ ...slice, from }, expressions, newestFirst, signal);
    if (rows.length === ROW_COUNT) break;
  }
  if (!rows[0]) return columns.map(() => undefined);
  const [micros, ...values] = rows[0];
  const time = Math.floor(micros / 1000);
  const threshold = getGapThreshold([...new Set(rows.map(([each]) => each / 1000))].reverse()) ?? DEFAULT_STALE_MS;
  const isStale = slice.to - time > Math.max(MIN_STALE_MS, threshold);
  return values.map((value) => ({ time, value, isStale }));
}

/** Loads the readings of `traces` by name, looking back by the span's length. `data.time` is the requested time. */
export function useReadings(traces: Trace[], focus: Focus) {
  const { key, span, time, live, revision } = focus;
  const range = { key, from: time - (span.to - span.from), to: time };
  return useLoad(
    async (signal) => ({
      time,
      byName: await loadByTable(traces, (table, columns) => loadReadings({ ...range, table }, columns, signal)),
    }),
    [key, span.name, live, traces.map(({ name }) => name)],
    live
      ? { every: Math.min(MAX_POLL_MS, getPollInterval(focus)) }
      : { every: getPollInterval(focus), version: `${time} ${revision}` },
  );
}
