// The stretch of time that the slider and the charts cover.
import { useRef } from "preact/hooks";
import type { Route } from "../route";
import { addIntervals, HOUR, parseTime, toInstant } from "../time";

/** `from` and `to` are the starts of its first and last intervals. All are milliseconds. */
export interface Span {
  name: string;
  from: number;
  to: number;
  step: number;
  /** The spans that may be chosen in its place. */
  options: typeof SPANS;
}

export const SPANS = [
  { name: "10s", title: "10 seconds", length: 10_000 },
  { name: "1m", title: "1 minute", length: 60_000 },
  { name: "5m", title: "5 minutes", length: HOUR / 12 },
  { name: "1h", title: "1 hour", length: HOUR },
  { name: "6h", title: "6 hours", length: 6 * HOUR },
  { name: "1d", title: "24 hours", length: 24 * HOUR },
  { name: "7d", title: "7 days", length: 7 * 24 * HOUR },
  { name: "30d", title: "30 days", length: 30 * 24 * HOUR },
  { name: "all", title: "All history", length: Infinity },
];

/** Spans are laid back from the latest interval, so the one around `time` holds still while the slider moves. */
export function spanAround(time: number, first: number, last: number, step: number, name?: string): Span {
  const spans = SPANS.filter(({ length }) => length >= 10 * step);
  const chosen = spans.find((each) => each.name === name) ?? spans.find(({ length }) => length >= 150 * step)!;
  const countIntervals = (from: number) => Math.round((last - from) / step);
  const intervalCount = Math.min(Math.ceil(chosen.length / step), countIntervals(first) + 1);
  const spanIndex = Math.floor(countIntervals(Math.min(Math.max(time, first), last)) / intervalCount);
  const to = addIntervals(last, -spanIndex * intervalCount, step);
  const from = Math.max(first, addIntervals(to, 1 - intervalCount, step));
  return { name: chosen.name, from, to, step, options: spans };
}

/** The time in the address, or undefined for the present. Without an offset it is in the configured zone. */
export function timeIn({ time = "" }: Route["params"]): number | undefined {
  const parsed = parseTime(time);
  return parsed && parsed.type !== "instant" ? toInstant(parsed.value) : parsed?.value;
}

/** The time that spans are laid back from. Away from the present, it holds still while new rows come. */
export function useEnd(asked: number | undefined, last: number): number {
  const end = useRef(last);
  if (asked === undefined || asked > end.current) end.current = last;
  return end.current;
}
