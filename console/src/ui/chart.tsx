import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { figure, moment, NOTHING, tickLabel } from "../format";
import { DAY, type TimeType } from "../time";
import { drawMarks, type Mark } from "./marks";
import { FONT, GRID, MUTED, SERIES } from "./theme";
import { getTimeTicks } from "./ticks";
import { useWidth } from "./width";

export interface Line {
  label: string;
  values: (number | null)[];
  /** What the other lines are compared with. */ reference?: boolean;
  /** In place of a solid line. */
  look?: "bars" | "dashed";
  colour?: string;
}

export interface Plot {
  /** Ascending: milliseconds, numbers, or for bars the names of their categories. */
  x:
    | { kind: "time" | "number"; label: string; values: number[]; /** The default is `instant`. */ type?: TimeType }
    | { kind: "category"; label: string; values: string[] };
  lines: Line[];
  /** The ends of the x axis, if they are not those of the values. */
  range?: [number, number];
  marks?: Mark[];
  /** Starts the y axis at 0, and takes it at least this high. */
  leastTop?: number;
}

interface Props {
  plot: Plot;
  height?: number;
  marker?: number;
  onPick?: (x: number) => void;
  /** Charts of the same stack line up and share the pointer. */
  stack?: string;
}

const STACKED_AXIS = 68;
const AXIS = { stroke: MUTED, font: FONT, grid: { stroke: GRID, width: 1 }, ticks: { show: false } };

const isDashed = (line?: Line) => line?.reference || line?.look === "dashed";

/** Wall-clock times are read by their UTC fields. Instants get the default, which is the configured zone. */
const getAxisZone = (type: TimeType = "instant"): string | undefined => (type === "instant" ? undefined : "UTC");

function xAxis({ x }: Plot): uPlot.Axis {
  const axis = { ...AXIS, size: 26, space: 64 };
  if (x.kind === "number") return axis;
  if (x.kind === "category")
    return { ...axis, grid: { show: false }, values: (_, ticks) => ticks.map((tick) => x.values[tick] ?? "") };
  const zone = getAxisZone(x.type);
  return {
    ...axis,
    splits: (_, __, min, max, increment) =>
      getTimeTicks(min, max, x.type === "date" ? Math.max(DAY, increment) : increment, zone),
    values: (_, ticks) => ticks.map((tick) => tickLabel(tick, zone)),
  };
}

function formatXValue({ x }: Plot, value: number): string {
  if (x.kind === "category") return x.values[value]!;
  if (x.kind === "number") return figure(value);
  const text = moment(value, getAxisZone(x.type));
  return x.type === "date" ? text.split(" ")[0]! : text;
}

function series(plot: Plot): uPlot.Series[] {
  const { x, lines } = plot;
  const share = 0.7 / lines.length;
  const bars = (index: number) =>
    uPlot.paths.bars!({
      disp: {
        x0: { unit: 1, values: () => x.values.map((_, at) => at - 0.35 + index * share) },
        size: { unit: 1, values: () => [share] },
      },
    });
  return [
    { label: x.label, value: (_, value) => (value == null ? NOTHING : formatXValue(plot, value)) },
    ...lines.map(({ label, reference, look, colour }, index): uPlot.Series => {
      const stroke = colour ?? (reference ? MUTED : SERIES[index % SERIES.length]);
      const paths =
        x.kind === "category" ? bars(index) : look === "bars" && uPlot.paths.bars!({ size: [0.9], align: 1 });
      const shape = paths ? { paths, fill: stroke, width: 0, points: { show: false } } : {};
      return {
        label,
        stroke,
        width: reference ? 1 : 1.6,
        dash: isDashed(lines[index]) ? [4, 3] : undefined,
        value: (_, value) => figure(value),
        ...shape,
      };
    }),
  ];
}

/** Lines or bars. `marker` is an x to point out, and a click gives the nearest x to `onPick`. */
export function Chart({ plot, height = 150, marker, onPick, stack }: Props) {
  const [element, width] = useWidth();
  const pick = useRef(onPick);
  const rule = useRef(document.createElement("div"));
  const pointer = useRef({ left: -10, top: -10 });
  pick.current = onPick;

  useEffect(() => {
    if (!width) return;
    const { x, lines, range, marks = [], leastTop } = plot;
    const bars = x.kind === "category";
    const xs = bars ? x.values.map((_, index) => index) : x.values;
    const made = new uPlot(
      {
        width,
        height,
        ms: 1,
        padding: [8, 14, 0, 0],
        scales: bars
          ? {
              x: { time: false, range: [-0.5, xs.length - 0.5] },
              y: { range: (_, low, high) => [Math.min(0, low), Math.max(0, high)] },
            }
          : {
              x: { time: x.kind === "time", range },
              y: leastTop ? { range: (_, __, high) => [0, Math.max(leastTop, 1.08 * high)] } : {},
            },
        axes: [
          xAxis(plot),
          {
            ...AXIS,
            space: 26,
            size: (_, labels) =>
              stack ? STACKED_AXIS : 16 + 6.5 * Math.max(3, ...(labels ?? []).map((each) => each.length)),
          },
        ],
        series: series(plot),
        legend: { markers: { dash: (_, index) => (isDashed(lines[index - 1]) ? "dashed" : "solid") } },
        cursor: { ...pointer.current, y: false, drag: { x: false }, sync: stack ? { key: stack } : undefined },
        hooks: { drawAxes: [(chart) => drawMarks(chart, marks)] },
      },
      [xs, ...lines.map((line) => line.values)],
      element.current!,
    );
    made.over.addEventListener("click", () => made.cursor.idx != null && pick.current?.(xs[made.cursor.idx]!));
    rule.current.className = "rule";
    made.over.append(rule.current);
    return () => {
      // A live chart is made again and again under the pointer.
      pointer.current = { left: made.cursor.left!, top: made.cursor.top! };
      made.destroy();
    };
  }, [plot, width, height]);

  useEffect(() => {
    const [first, last] = plot.range ?? [Number(plot.x.values[0]), Number(plot.x.values.at(-1))];
    const share = ((marker ?? NaN) - first) / (last - first);
    rule.current.hidden = !(share >= 0 && share <= 1);
    rule.current.style.left = `${share * 100}%`;
  }, [plot, marker]);

  return <div class="chart" ref={element} style={{ minHeight: `${stack ? height : height + 24}px` }} />;
}
