// Numbers and times as text. Times are in the server's zone, which its intervals and schedules follow.
import { toWallClock } from "./time";

export const NOTHING = "–";

export const iso = (ms: number) => new Date(ms).toISOString().replace(".000", "");

/** Such as `2026-05-04 08:05`, with seconds unless they are 0. `zone` defaults to the configured one. */
export function moment(time: string | number | null | undefined, zone?: string): string {
  if (time == null) return NOTHING;
  const wallClock = new Date(toWallClock(new Date(time).getTime(), zone));
  return wallClock
    .toISOString()
    .replace("T", " ")
    .replace(/(:00)?\.\d+Z$/, "");
}

/** For an axis: the day at midnight, and otherwise the time of day. `zone` defaults to the configured one. */
export function tickLabel(time: number, zone?: string): string {
  if (time % 1000) return `${(time % 60_000) / 1000} s`;
  const hour = moment(time, zone).split(" ")[1]!;
  return hour === "00:00"
    ? new Date(toWallClock(time, zone)).toLocaleDateString("en-GB", { timeZone: "UTC", day: "numeric", month: "short" })
    : hour;
}

const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export function count(value: number | null | undefined): string {
  return value == null ? NOTHING : grouped.format(value);
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function decimal(value: number | null | undefined, digits = 2): string {
  return value == null
    ? NOTHING
    : value
        .toFixed(digits)
        .replace(/^-(?=[0.]*$)/, "")
        .replace("-", "−");
}

/** For a number of unknown scale. */
export function figure(value: number | null | undefined): string {
  if (value == null || Math.abs(value) >= 1000) return count(value);
  return String(Number(value.toPrecision(4))).replace(/^-/, "−");
}

export function probability(value: number | null | undefined): string {
  return value != null && value < 0.001 ? "< 0.001" : decimal(value, 3);
}

export function duration(seconds: number | null | undefined): string {
  if (seconds == null) return NOTHING;
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ] as const;
  const [size, unit] = units.find(([each]) => seconds >= each) ?? [0.001, "ms"];
  const amount = seconds / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${unit}`;
}

export function bytes(value: number | null | undefined): string {
  if (value == null) return NOTHING;
  const power = [4, 3, 2, 1].find((each) => value >= 1024 ** each) ?? 0;
  const amount = value / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const age = (time: string) => duration(Math.max(1, (Date.now() - Date.parse(time)) / 1000));

/** Such as `in 41 min` or `50 min ago`, counted from now. */
export function formatRelativeTime(time: number): string {
  const seconds = (time - Date.now()) / 1000;
  const length = duration(Math.max(1, Math.abs(seconds)));
  return seconds > 0 ? `in ${length}` : `${length} ago`;
}

/** Any value of a query's result, in full. */
export function text(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

export const words = (name: string) => name.replaceAll("_", " ");
