// Generated signals, and a server that watches them.
import type { Page } from "@playwright/test";
import type { Weir } from "./server";

export const at = (second: number) => new Date(Date.UTC(2024, 4, 1) + second * 1000).toISOString();

export const csv = (header: string, rows: unknown[][]) =>
  [header, ...rows.map((row) => row.map((cell) => `"${String(cell).replaceAll('"', '""')}"`).join())].join("\n") + "\n";

/** A reading of each sensor each second, from `start` and before `end`. */
export function readings(
  sensors: string[],
  start: number,
  end: number,
  value: (sensor: string, second: number) => number,
) {
  const seconds = Array.from({ length: end - start }, (_, index) => start + index);
  return csv(
    "sensor,time,value",
    seconds.flatMap((second) => sensors.map((sensor) => [sensor, at(second), value(sensor, second)])),
  );
}

export const wave = (second: number) => Math.sin((second * Math.PI) / 30) + 0.05 * Math.sin(second * second);

export const SIGNAL = `
  [streams.signal]
  columns = ["sensor text", "time timestamp", "value double"]
  key = "sensor"
  time = "time"
  lateness = "0s"

  [views.features]
  kind = "window"
  input = "signal"
  window = { sliding = "5s" }
  select = ["value", "avg(value) AS mean", "slope(value) AS slope"]

  [rules.too_high]
  input = "signal"
  when = "value > 5"
  severity = "critical"
  message = "Above its limit"
`;

export const STATES = `
  [views.states]
  kind = "cluster"
  input = "features"
  features = ["mean", "slope"]
  training = 200
`;

/** Twenty minutes of two waves. In the last five, `growing` is three times as high. */
export async function startPlant(weir: Weir, sections = STATES, variables = {}) {
  weir.configure(SIGNAL + sections);
  const value = (sensor: string, second: number) => wave(second) * (sensor === "growing" && second >= 900 ? 3 : 1);
  await weir.load("signal", readings(["growing", "steady"], 0, 1200, value));
  await weir.start(variables);
}

export const trace = (page: Page, name: string) => page.getByRole("figure", { name, exact: true });

/** A chart's value at the time that is shown. */
export const readout = (page: Page, name: string) => trace(page, name).locator("figcaption span");
