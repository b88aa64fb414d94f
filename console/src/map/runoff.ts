// What a runoff view's rows mean. An interval has several for a catchment: its present, and then its forecast.
import type { ViewRow } from "../api/types";
import { HOUR } from "../time";

export const outlookOf = (view: string) => `${view}_outlook`;

export const isPresent = (row: ViewRow) => row.valid_at === row.time;

/** With its depths as mm/h, so that colours mean the same whatever the interval. */
export function hourly(row: ViewRow, step: number): ViewRow {
  const rate = (depth?: number | null) => (depth == null ? null : (depth * HOUR) / step);
  return { ...row, rain: rate(row.rain), runoff: rate(row.runoff) };
}

/** The catchment with the longest forecast, which is as a rule the one furthest downstream. */
export function slowest(rows: ViewRow[]): string | undefined {
  const until = (row: ViewRow) => Date.parse(row.valid_at!);
  return rows.length ? rows.reduce((best, row) => (until(row) > until(best) ? row : best)).catchment : undefined;
}
