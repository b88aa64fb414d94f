// A cluster view's rows as points in the plane of two features.
import { bucketOf, microsOf, numberOf, select, type Slice } from "./slice";

export interface Sample {
  time: number;
  x: number;
  y: number;
  state: number | "outlier" | "training";
  /** How many rows it stands for. */
  rows: number;
}

type Found = [micros: number, x: number, y: number, cluster: number | null, outlier: boolean | null, rows: number];

/** A row of each state in each bucket, in order of time, so that a rare state is not lost. */
export async function loadSamples(slice: Slice, axes: [string, string], signal: AbortSignal): Promise<Sample[]> {
  const micros = microsOf(slice.table);
  const [x, y] = [numberOf(axes[0]), numberOf(axes[1])];
  // Of outliers the furthest, and of others any: the first would always lie at its cluster's edge.
  const order = `CASE WHEN outlier THEN -distance ELSE ${micros} % 1009 END, ${micros}`;
  const rows = await select<Found>(
    slice,
    [...[micros, x, y].map((each) => `first_value(${each} ORDER BY ${order})`), "cluster_id", "outlier", "count(*)"],
    `AND ${x} IS NOT NULL AND ${y} IS NOT NULL GROUP BY ${bucketOf(slice)}, cluster_id, outlier ORDER BY 1`,
    signal,
  );
  return rows.map(([micros, x, y, cluster, outlier, rows]) => ({
    time: Math.floor(micros / 1000),
    x,
    y,
    state: outlier ? "outlier" : (cluster ?? "training"),
    rows,
  }));
}
