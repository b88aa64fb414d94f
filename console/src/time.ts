// Conversions between instants and wall-clock times, both in milliseconds. A wall-clock time is read by its UTC fields.
// Nothing here depends on the browser's zone.
export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

let configuredZone = "UTC";
const offsetFormats = new Map<string, Intl.DateTimeFormat>();

export function setZone(name: string): void {
  configuredZone = name;
}

/** The milliseconds by which `zone` is ahead of UTC at `instant`. */
function getOffset(instant: number, zone: string): number {
  const format =
    offsetFormats.get(zone) ?? new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
  offsetFormats.set(zone, format);
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(instant)) ?? [];
  return (sign === "-" ? -1000 : 1000) * (3600 * Number(hours) + 60 * Number(minutes) + Number(seconds));
}

export const toWallClock = (instant: number, zone = configuredZone): number => instant + getOffset(instant, zone);

/** A repeated time gives its first instant. A skipped time is moved forward by the length of the gap. */
export function toInstant(wallClock: number, zone = configuredZone): number {
  const before = wallClock - getOffset(wallClock - DAY, zone);
  const after = wallClock - getOffset(wallClock + DAY, zone);
  return [before, after].find((instant) => toWallClock(instant, zone) === wallClock) ?? before;
}

/** A `date` and a `zoneless` time are wall-clock times. */
export type TimeType = "instant" | "zoneless" | "date";

const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d(?::?\d\d)?)?)?$/;

/** Parses an ISO 8601 date or time. Returns undefined for any other text. */
export function parseTime(text: string): { type: TimeType; value: number } | undefined {
  const [, date, time, offset] = ISO_TIME.exec(text) ?? [];
  const suffix = offset?.length === 3 ? `${offset}:00` : (offset ?? "Z");
  const value = date ? Date.parse(`${date}T${time ?? "00:00"}${suffix}`) : NaN;
  return Number.isNaN(value) ? undefined : { type: offset ? "instant" : time ? "zoneless" : "date", value };
}

/** The start of the interval `count` steps after the one at `start`. Intervals of whole days follow the local calendar. */
export function addIntervals(start: number, count: number, step: number): number {
  const time = start + count * step;
  return step % DAY === 0 ? toInstant(Math.round(toWallClock(time) / DAY) * DAY) : time;
}
