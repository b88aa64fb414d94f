import type { Weir } from "./server";

/** Serves a simulated network's history in the view `leaks`, and gives the labelled faults by kind. */
export async function startWater(weir: Weir, step: string, options: string[], { mapped = true } = {}) {
  await weir.command(
    "simulate",
    "town",
    "--step",
    step,
    "--clean-days",
    "3",
    "--bursts",
    "1",
    "--until",
    "2024-05-10",
    ...options,
  );
  weir.configure(`
    [streams.pressure]
    columns = ["sensor text", "time timestamp", "pressure double"]
    key = "sensor"
    time = "time"

    [views.leaks]
    kind = "anomaly"
    input = "pressure"
    value = "pressure"
    interval = "${step}"
    training = "3d"
    ${mapped ? 'neighbours = { file = "town/water.inp" }' : ""}
  `);
  await weir.command("import", "pressure", "town/pressures.csv", "--wide");
  await weir.start();
  const events = weir
    .read("town/events.csv")
    .trim()
    .split("\n")
    .map((line) => line.split(","));
  return (kind: "burst" | "silent" | "flat") => {
    const [, node, start] = events.find(([each]) => each === kind)!;
    return { node: node!, after: (hours: number) => new Date(Date.parse(start!) + hours * 3_600_000).toISOString() };
  };
}

export const NET6 = "water/networks/Net6.inp";
