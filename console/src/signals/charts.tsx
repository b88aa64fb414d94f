import { useEffect, useMemo } from "preact/hooks";
import type { Alert, View } from "../api/types";
import { go } from "../route";
import { Chart, type Plot } from "../ui/chart";
import { Card, Failure, When } from "../ui/parts";
import { goTo } from "../ui/timeline";
import { Caption } from "./caption";
import { bandOf, loadFlags, MarkLegend } from "./events";
import { type Focus, useFollowed } from "./follow";
import { useReadings } from "./readings";
import { loadByTable, loadPoints, type Trace } from "./traces";

interface Props {
  view: View;
  inputs: Trace[];
  own: Trace[];
  focus: Focus;
  alerts?: Alert[] | null;
  /** The names of the traces to draw, a line for each. */
  show?: string;
  /** Receives each time whose readings have loaded. */
  onSettle: (time?: number) => void;
}

/** At first, some of the input's columns and some of the view's. A column that the view only passes on comes once. */
function usual(inputs: Trace[], own: Trace[]): Trace[] {
  const first = inputs.slice(0, 3);
  return [...first, ...own.filter((trace) => !first.some(({ column }) => column === trace.column)).slice(0, 6)];
}

function Chooser({ all, shown }: { all: Trace[]; shown: Trace[] }) {
  const toggle = (trace: Trace) => {
    const next = all.filter((each) => shown.includes(each) !== (each === trace));
    go({ show: next.map(({ name }) => name).join("\n") });
  };
  return (
    <div class="chooser" role="group" aria-label="Charts">
      {all.map((trace) => (
        <label key={trace.name}>
          <input type="checkbox" checked={shown.includes(trace)} onChange={() => toggle(trace)} />
          {trace.name}
        </label>
      ))}
    </div>
  );
}

/** The input and the features, above each other. */
export function Charts({ view, inputs, own, focus, alerts, show, onSettle }: Props) {
  const all = [...inputs, ...own];
  const shown = show === undefined ? usual(inputs, own) : all.filter(({ name }) => show.split("\n").includes(name));
  const loaded = useFollowed(
    focus,
    (range, signal) => {
      const slice = { ...range, key: focus.key };
      const flags = view.kind === "cluster" ? loadFlags({ ...slice, table: view }, signal) : [];
      const points = loadByTable(shown, (table, columns) => loadPoints({ ...slice, table }, columns, signal));
      return Promise.all([points, flags]);
    },
    shown.map(({ name }) => name),
  );
  const readings = useReadings(shown, focus);
  const settledTime = readings.data?.time;
  useEffect(() => onSettle(settledTime), [settledTime]);
  const plots = useMemo(() => {
    if (!loaded.data) return [];
    const { from, to, found } = loaded.data;
    const marks = [...(alerts ?? []).map((alert) => bandOf(alert, to)), ...found[1]];
    return [...found[0]].map(([name, { times, values }]): Plot => ({
      x: { kind: "time", label: "Time", values: times },
      lines: [{ label: name, values }],
      range: [from, to + 1],
      marks,
    }));
  }, [loaded.data, alerts]);
  const height = Math.max(104, Math.min(240, Math.floor(520 / plots.length)));

  return (
    <Card title="Over time" tools={<MarkLegend marks={plots[0]?.marks ?? []} />}>
      <Chooser all={all} shown={shown} />
      {!loaded.error && <Failure error={readings.error} />}
      <When loaded={loaded}>
        {() =>
          plots.some(({ x }) => x.values.length > 0) ? (
            <div class="traces">
              {plots.map((plot) => {
                const name = plot.lines[0]!.label;
                return (
                  <figure key={name} aria-label={name}>
                    <Caption name={name} reading={readings.data?.byName.get(name)} time={settledTime ?? focus.time} />
                    <Chart
                      plot={plot}
                      height={height}
                      stack="signals"
                      marker={focus.live ? undefined : focus.time}
                      onPick={goTo}
                    />
                  </figure>
                );
              })}
            </div>
          ) : (
            <p class="note waiting">{shown.length ? "There are no rows in this span." : "No column is chosen."}</p>
          )
        }
      </When>
    </Card>
  );
}
