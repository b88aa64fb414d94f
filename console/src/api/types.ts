// The public API's answers, as far as the console reads them.
import type { Feature, FeatureCollection, MultiLineString, MultiPolygon, Point } from "geojson";

export type Row = Record<string, unknown>;

export interface About {
  version: string;
  timezone: string;
  basemap: { url: string; attribution: string } | null;
  admin: boolean;
  /** The token may act on alerts. */
  operator: boolean;
}

export interface Table {
  name: string;
  key: string[];
  columns: { name: string; type: string }[];
  /** The name of a stream's time column. */
  time?: string;
}

export interface View extends Table {
  kind: string;
  /** Several are joined by ", ". */
  input: string;
  /** Null if it gives a row for each row of its input. */
  interval_seconds: number | null;
  map: "areas" | "network" | null;
  first_time: string | null;
  last_time: string | null;
  /** Changes whenever closed rows may have been replaced. */
  revision: number | null;
  stale: boolean;
}

/** A row of a view of any kind. Each kind has some of the optional columns. */
export interface ViewRow {
  time: string;
  status: string;
  layer: "open" | "speed" | "batch" | "incomplete";
  definition: string;
  area?: string;
  node?: string;
  parameter?: string;
  indicator?: number | null;
  mean_speed?: number | null;
  reference_speed?: number | null;
  free_flow_speed?: number | null;
  speed_ratio?: number | null;
  vehicles?: number;
  value?: number | null;
  lag?: number | null;
  q?: number | null;
  quadrant?: string | null;
  significant?: boolean | null;
  expected?: number | null;
  residual?: number | null;
  score?: number | null;
  threshold?: number | null;
  alarm?: boolean | null;
  catchment?: string;
  valid_at?: string;
  rain?: number | null;
  runoff?: number | null;
  flow?: number | null;
  coverage?: number | null;
}

export interface ViewAnswer {
  time: string | null;
  stale: boolean;
  pending: boolean;
  next: string | null;
  rows: ViewRow[];
}

export type Place = Feature<
  MultiPolygon | Point | MultiLineString | null,
  { neighbours?: string[]; sensor?: boolean; details?: Row | null } | null
>;

export interface ViewMap extends Omit<FeatureCollection, "features"> {
  geographic: boolean;
  features: Place[];
}

export interface Stream extends Table {
  rows: number;
}

export interface Source {
  name: string;
  stream: string;
}

export interface SourceState {
  stream: string;
  source: string;
  stored: number;
  repeats: number;
  filtered: number;
  rejected: number;
  problem: string | null;
}

export interface ViewState {
  view: string;
  kind: string;
  watermark_lag_seconds: number | null;
  closed_until: string | null;
  open_intervals: number;
  late_rows: number;
  pending_seconds: number;
  advice: string | null;
}

export interface Run {
  time: string;
  job: string;
  trigger: string;
  status: "ok" | "failed";
  seconds: number;
  rows: number | null;
  error: string | null;
  attempt: number | null;
  period_start: string | null;
}

export interface Job {
  name: string;
  kind: string;
  schedule: string | null;
  after: string | null;
  next_run: string | null;
  runs: Run[];
  inputs: string[];
  settings?: Row;
}

export interface Incident {
  incident: string;
  kind: "anomaly" | "sensor_fault";
  cause: string | null;
  start_time: string;
  end_time: string | null;
  node: string;
  score: number | null;
  affected: string | null;
}

export type Severity = "info" | "warning" | "critical";

export interface Alert {
  /** Of the latest event. */
  time: string;
  alert: string;
  state: "active" | "cleared";
  rule: string;
  input: string;
  key: string | null;
  group_name: string;
  severity: Severity;
  message: string;
  start_time: string;
  end_time: string | null;
  acknowledged_time: string | null;
  shelved_until: string | null;
  note: string | null;
  details: string | null;
  /** A JSON array of `Note`, oldest first. */
  notes: string | null;
}

export type ActionName = "acknowledge" | "shelve" | "unshelve" | "clear";

export interface Note {
  time: string | null;
  action: ActionName | null;
  /** The name of the token that acted. */
  operator: string | null;
  text: string;
}

/** The alerts that have all that is not null. */
export interface AlertChoice {
  rule: string | null;
  key: string | null;
  group_name: string | null;
}

export interface Shelf extends AlertChoice {
  shelved_until: string;
  note: string | null;
  /** The choices that have been unshelved of it, as a JSON array. */
  exceptions: string | null;
}

export interface Rule {
  name: string;
  input: string;
  severity: Severity;
  active: number;
  failed_rows: number;
}

export interface Component {
  id: string;
  kind: "source" | "view" | "sink";
  name: string;
  state: "running" | "suspended" | "stopped";
  attributes: Record<string, string>;
  problem: string | null;
}

export interface Link {
  name: string;
  kind: "edge" | "upstream";
  state: "waiting" | "up" | "slow" | "lost";
  last_heard: string | null;
  delay_seconds: number | null;
  times_lost: number;
  backlog_bytes: number | null;
  rows_until: string | null;
  partials_until: string | null;
  problem: string | null;
}

export interface Sink {
  name: string;
  input: string;
  sent: number;
  unsent_from: string | null;
  problem: string | null;
}
