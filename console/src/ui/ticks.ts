// The ticks of a time axis. uPlot's own go through the browser's zone, and so move by an hour at its clock changes.
import { DAY, HOUR, toInstant, toWallClock } from "../time";

/** The lengths that uPlot's increments give to a month and a year. */
const MONTH = 30 * DAY;
const YEAR = 365 * DAY;

function listMultiples(min: number, max: number, step: number): number[] {
  const first = Math.ceil(min / step);
  return Array.from({ length: Math.floor(max / step) - first + 1 }, (_, index) => (first + index) * step);
}

function getMonthIndex(wallClock: number): number {
  const date = new Date(wallClock);
  return 12 * date.getUTCFullYear() + date.getUTCMonth();
}

/** The instants from `min` to `max` that are round multiples of `increment` in `zone`, by default the configured one. */
export function getTimeTicks(min: number, max: number, increment: number, zone?: string): number[] {
  const wallMin = toWallClock(min, zone);
  if (increment <= HOUR) {
    // A fixed offset gives ticks in both passes of a repeated hour.
    const offset = wallMin - min;
    return listMultiples(wallMin, max + offset, increment).map((wallClock) => wallClock - offset);
  }
  const wallMax = toWallClock(max, zone);
  const monthCount = increment >= YEAR ? 12 * Math.round(increment / YEAR) : Math.round(increment / MONTH);
  const wallClocks =
    increment < MONTH
      ? listMultiples(wallMin, wallMax, increment)
      : listMultiples(getMonthIndex(wallMin), getMonthIndex(wallMax), monthCount).map((month) =>
          new Date(0).setUTCFullYear(0, month),
        );
  return wallClocks.map((wallClock) => toInstant(wallClock, zone)).filter((tick) => tick >= min && tick <= max);
}
