// What the map page shows for each kind of view. A new kind needs only an entry here.
import { quoted } from "../api/client";
import type { ViewRow } from "../api/types";
import { count, decimal, figure, NOTHING, probability } from "../format";
import type { Figure } from "../ui/parts";
import {
  ALARMS,
  CLUSTERS,
  type Colouring,
  FLOW,
  INDICATOR,
  RAIN,
  RESIDUAL,
  RUNOFF,
  SPEED,
  SPEED_RATIO,
} from "./colourings";
import { hourly, isPresent } from "./runoff";

/** Lines over time, each an SQL aggregate of an interval's rows. */
export interface Series {
  title: string;
  /** The ending of its table's name, and which of that table's rows count. */
  suffix?: string;
  where?: string;
  lines: { label: string; sql: string; reference?: boolean }[];
}

export interface Kind {
  key: "area" | "node" | "catchment";
  noun: string;
  /** What the map shows of an interval of `step` milliseconds, if not its rows as they are. */
  mapped?: (rows: ViewRow[], step: number) => ViewRow[];
  colourings: [Colouring, ...Colouring[]];
  /** The one number that lists and tooltips give. */
  headline: { title: string; text: (row: ViewRow) => string };
  /** The list of places to look at first: those with the highest concern. */
  ranking: { title: string; concern: (row: ViewRow) => number | null | undefined };
  /** Whether a row could be ranked. The default is that its `status` is `ok`. */
  isJudged?: (row: ViewRow) => boolean;
  summary: (rows: ViewRow[]) => Figure[];
  figures: (row: ViewRow) => Figure[];
  overall?: Series;
  own: Series[];
  /** The properties that are replaced under a colouring, by its name. */
  overrides?: Record<string, Partial<Kind>>;
}

const line = (label: string, column: string, reference = false) => ({
  label,
  sql: `avg(${quoted(column)})`,
  reference,
});
// A mean over several intervals would hide a short alarm.
const SCORES = [{ label: "Score", sql: "max(score)" }, line("Threshold", "threshold", true)];
type Test = (row: ViewRow) => unknown;
/** Unknown, and not zero, if no row was `judged`. */
const howMany = (rows: ViewRow[], judged: Test, test: Test) =>
  rows.some(judged) ? count(rows.filter(test).length) : NOTHING;
const isTested = (row: ViewRow) => row.significant != null;
function highest(rows: ViewRow[], column: "rain" | "flow"): string {
  const known = rows.flatMap((row) => row[column] ?? []);
  return known.length
    ? decimal(
        known.reduce((a, b) => Math.max(a, b)),
        1,
      )
    : NOTHING;
}
const isFault = (row: ViewRow) => ALARMS.look(row, false).flag === "fault";

export function mean(values: (number | null | undefined)[]): number | undefined {
  const known = values.filter((value) => value != null);
  return known.length ? known.reduce((a, b) => a + b) / known.length : undefined;
}

const SLOW_RATIO = 0.75;

/** The list, summary and overall chart of a traffic view that goes by `column`. */
function buildTrafficPanels(
  column: "speed_ratio" | "indicator",
  title: string,
  rankingTitle: string,
): Pick<Kind, "headline" | "ranking" | "isJudged" | "summary" | "overall"> {
  const isJudged = (row: ViewRow): boolean => row[column] != null;
  return {
    headline: { title, text: (row) => decimal(row[column]) },
    ranking: { title: rankingTitle, concern: (row) => (row[column] == null ? null : -row[column]) },
    isJudged,
    summary: (rows) => [
      [`Mean ${title.toLowerCase()}`, decimal(mean(rows.map((row) => row[column])))],
      ["Slow areas", howMany(rows, isJudged, (row) => (row[column] ?? 1) < SLOW_RATIO)],
      ["Reporting", count(rows.length)],
    ],
    overall: {
      title: `${title} over time`,
      lines: [line("Mean", column), { label: "Lowest", sql: `min(${column})` }],
    },
  };
}

export const KINDS: Record<string, Kind> = {
  traffic: {
    key: "area",
    noun: "Area",
    colourings: [SPEED_RATIO, INDICATOR, SPEED],
    ...buildTrafficPanels("speed_ratio", "Speed ratio", "Slowest areas"),
    overrides: { [INDICATOR.name]: buildTrafficPanels("indicator", "Indicator", "Slowest against usual") },
    figures: (row) => [
      ["Speed ratio", decimal(row.speed_ratio)],
      ["Indicator", decimal(row.indicator)],
      ["Vehicles", count(row.vehicles)],
      ["km/h", decimal(row.mean_speed, 1)],
      ["Free flow", decimal(row.free_flow_speed, 1)],
      ["Reference", decimal(row.reference_speed, 1)],
    ],
    own: [
      {
        title: "Speed against its reference, km/h",
        lines: [
          line("Speed", "mean_speed"),
          line("Reference", "reference_speed", true),
          line("Free flow", "free_flow_speed"),
        ],
      },
    ],
  },
  lisa: {
    key: "node",
    noun: "Place",
    colourings: [CLUSTERS],
    headline: { title: "Value", text: (row) => figure(row.value) },
    ranking: { title: "Significant places", concern: (row) => (row.significant ? Math.abs(row.lag ?? 0) : null) },
    summary: (rows) => [
      ["In low clusters", howMany(rows, isTested, (row) => row.significant && row.quadrant === "LL")],
      ["In high clusters", howMany(rows, isTested, (row) => row.significant && row.quadrant === "HH")],
      ["With a value", count(rows.filter((row) => row.value != null).length)],
    ],
    figures: (row) => [
      ["Value", figure(row.value)],
      ["Lag", decimal(row.lag)],
      ["Quadrant", row.quadrant ?? NOTHING],
      ["q", probability(row.q)],
    ],
    overall: {
      title: "Global Moran's I over time",
      suffix: "_global",
      where: "statistic = 'moran'",
      lines: [line("I", "value"), line("Expected", "expected", true)],
    },
    own: [{ title: "Value, and its neighbours' deviation", lines: [line("Value", "value"), line("Lag", "lag", true)] }],
  },
  anomaly: {
    key: "node",
    noun: "Sensor",
    colourings: [ALARMS, RESIDUAL],
    headline: { title: "Score", text: (row) => decimal(row.score, 1) },
    // A broken sensor has no score, and comes just after the alarms.
    ranking: { title: "Sensors to watch", concern: (row) => (isFault(row) ? (row.threshold ?? Infinity) : row.score) },
    summary: (rows) => [
      [
        "In alarm",
        howMany(
          rows,
          (row) => row.alarm != null,
          (row) => row.alarm,
        ),
      ],
      ["Sensor faults", howMany(rows, (row) => row.status !== "training", isFault)],
      ["Sensors", count(rows.length)],
    ],
    figures: (row) => [
      ["Value", figure(row.value)],
      ["Expected", figure(row.expected)],
      ["Residual", decimal(row.residual, 1)],
      ["Score", decimal(row.score, 1)],
    ],
    overall: {
      title: "Highest score over time",
      lines: SCORES,
    },
    own: [
      { title: "Value against expected", lines: [line("Value", "value"), line("Expected", "expected", true)] },
      { title: "Score against the threshold", lines: SCORES },
    ],
  },
  runoff: {
    key: "catchment",
    noun: "Catchment",
    mapped: (rows, step) => rows.filter(isPresent).map((row) => hourly(row, step)),
    colourings: [RAIN, RUNOFF, FLOW],
    headline: { title: "Flow, m³/s", text: (row) => decimal(row.flow, 1) },
    ranking: { title: "Highest flows", concern: (row) => row.flow },
    summary: (rows) => [
      ["Most rain, mm/h", highest(rows, "rain")],
      ["Highest flow, m³/s", highest(rows, "flow")],
      [
        "Lacking data",
        howMany(
          rows,
          () => true,
          (row) => row.status !== "ok",
        ),
      ],
    ],
    figures: (row) => [
      ["Rain, mm/h", decimal(row.rain, 1)],
      ["Runoff, mm/h", decimal(row.runoff, 1)],
      ["Flow, m³/s", decimal(row.flow, 1)],
    ],
    own: [],
  },
};

/** The entry of `KINDS` for `kindName`, with the overrides of the colouring `colouringName`. */
export function getKind(kindName: string, colouringName = ""): Kind {
  const kind = KINDS[kindName]!;
  return { ...kind, ...kind.overrides?.[colouringName] };
}
