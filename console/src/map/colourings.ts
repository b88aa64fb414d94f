// The ways to colour a view's rows.
import type { ViewRow } from "../api/types";
import { figure } from "../format";
import { BLUES, DIVERGING, type Look, NO_DATA, RAMP, SPARSE, unjudged } from "./looks";

export interface Colouring {
  name: string;
  /** The text of its tab. */
  label: string;
  /** The heading of its legend. */
  title: string;
  /** Every look that it can give, in the legend's order. */
  looks: Look[];
  /** `affected` says that a stronger alarm belongs to the same incident. */
  look: (row: ViewRow, affected: boolean) => Look;
}

/** Classes of a number, between `breaks`. A row whose status is in `others` takes that look, and a null `missing`. */
function classes(
  names: Pick<Colouring, "name" | "label" | "title">,
  value: (row: ViewRow) => number | null | undefined,
  breaks: number[],
  colours: readonly string[],
  others: Record<string, Look>,
  missing: Look = NO_DATA,
): Colouring {
  const steps = colours.map((colour, index) => {
    const [low, high] = [figure(breaks[index - 1]), figure(breaks[index])];
    return {
      colour,
      label: index === 0 ? `Under ${high}` : index === breaks.length ? `${low} or more` : `${low} to ${high}`,
    };
  });
  const look = (row: ViewRow) => {
    const number = value(row);
    return (
      others[row.status] ?? (number == null ? missing : steps[breaks.findLastIndex((each) => number >= each) + 1]!)
    );
  };
  return { ...names, looks: [...steps, ...new Set([...Object.values(others), missing, NO_DATA])], look };
}

function buildRatioColouring(
  name: "speed_ratio" | "indicator",
  label: string,
  title: string,
  missing: string,
): Colouring {
  const breaks = [0.4, 0.6, 0.75, 0.9];
  return classes({ name, label, title }, (row) => row[name], breaks, RAMP, { sparse: SPARSE }, unjudged(missing));
}

export const SPEED_RATIO = buildRatioColouring(
  "speed_ratio",
  "Against free flow",
  "Speed over free flow",
  "No free-flow speed",
);
export const INDICATOR = buildRatioColouring("indicator", "Against usual", "Speed over usual speed", "No reference");

export const SPEED = classes(
  { name: "speed", label: "Speed", title: "Mean speed, km/h" },
  (row) => row.mean_speed,
  [10, 20, 30, 50],
  RAMP,
  {
    sparse: SPARSE,
  },
);

export const NOT_SIGNIFICANT: Look = { label: "Not significant", colour: DIVERGING[2] };
const QUADRANTS: Record<string, Look> = {
  LL: { label: "Low among low", colour: DIVERGING[0] },
  LH: { label: "Low among high", colour: DIVERGING[1] },
  HL: { label: "High among low", colour: DIVERGING[3] },
  HH: { label: "High among high", colour: DIVERGING[4] },
};
const UNTESTED = unjudged("Isolated or constant");

export const CLUSTERS: Colouring = {
  name: "clusters",
  label: "Clusters",
  title: "Clusters",
  looks: [...Object.values(QUADRANTS), NOT_SIGNIFICANT, UNTESTED, NO_DATA],
  look(row) {
    if (row.status !== "ok") return row.status === "no_data" ? NO_DATA : UNTESTED;
    return (row.significant && QUADRANTS[row.quadrant ?? ""]) || NOT_SIGNIFICANT;
  },
};

const ALARM: Look = { label: "Alarm", colour: "#b2182b", flag: "alarm", sign: "!" };
const AFFECTED: Look = { label: "Affected neighbour", colour: "#e08214", flag: "affected", sign: "•" };
const NORMAL: Look = { label: "Normal", colour: "#4393c3" };
const LEARNING = unjudged("Not trained yet");
const fault = (label: string, sign: string): Look => ({ label, sign, colour: "#3d4654", flag: "fault" });
const UNHEALTHY: Record<string, Look> = {
  silent: fault("Silent", "×"),
  flat: fault("Stuck", "="),
  erratic: fault("Erratic", "~"),
  training: LEARNING,
  untrained: LEARNING,
};

export const ALARMS: Colouring = {
  name: "alarms",
  label: "Alarms",
  title: "Alarms",
  looks: [ALARM, AFFECTED, NORMAL, ...new Set(Object.values(UNHEALTHY)), NO_DATA],
  look(row, affected) {
    if (row.alarm) return affected ? AFFECTED : ALARM;
    return UNHEALTHY[row.status] ?? (row.alarm === false ? NORMAL : NO_DATA);
  },
};

export const RESIDUAL = classes(
  { name: "residual", label: "Residual", title: "Residual, in usual errors" },
  (row) => row.residual,
  [-4, -2, 2, 4],
  DIVERGING,
  UNHEALTHY,
);

const FIRST_DARK = 3;
const DOUBTS: Record<string, Look> = { partial: { ...SPARSE, label: "Partial" }, incomplete: unjudged("Incomplete") };

/** A flood must show even if some of its rain is unknown, so a doubt's pattern lies over the colour. */
function water(name: "rain" | "runoff" | "flow", label: string, unit: string, breaks: number[]): Colouring {
  const plain = classes({ name, label, title: `${label}, ${unit}` }, (row) => row[name], breaks, BLUES, {});
  const [steps, doubts] = [plain.looks.filter((look) => look !== NO_DATA), Object.values(DOUBTS)];
  const mixed = steps.flatMap((step, index) =>
    doubts.map((doubt): Look => ({
      label: `${step.label}, ${doubt.label.toLowerCase()}`,
      colour: step.colour,
      pattern: doubt.pattern,
      ink: index >= FIRST_DARK ? "#ffffff" : undefined,
      parts: [step, doubt],
    })),
  );
  const look = (row: ViewRow) => {
    const step = plain.look(row, false);
    return mixed.find(({ parts }) => parts![0] === step && parts![1] === DOUBTS[row.status]) ?? step;
  };
  return { ...plain, looks: [...steps, ...doubts, NO_DATA], look };
}

const RATES = [0.1, 1, 2.5, 5, 10, 25];
export const RAIN = water("rain", "Rain", "mm/h", RATES);
export const RUNOFF = water("runoff", "Runoff", "mm/h", RATES);
export const FLOW = water("flow", "Flow", "m³/s", [1, 3, 10, 30, 100, 300]);
