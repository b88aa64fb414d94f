import { useMemo } from "preact/hooks";
import type { View } from "../api/types";
import { count, moment } from "../format";
import { groupBy } from "../lists";
import { mean } from "../map/kinds";
import { go, type Route } from "../route";
import { Card, Choice, When } from "../ui/parts";
import { type Dot, Scatter } from "../ui/scatter";
import { INK } from "../ui/theme";
import { goTo } from "../ui/timeline";
import { type Focus, useFollowed } from "./follow";
import { loadSamples, type Sample } from "./samples";
import { featuresOf } from "./traces";

type State = Sample["state"];

/** Hues a golden angle apart, in three shades, so that a cluster keeps its colour however many there are. */
function colourOf(state: State): string {
  if (typeof state === "string") return state === "outlier" ? INK : "#b3c1ce";
  return `oklch(${[0.56, 0.76, 0.66][state % 3]} 0.16 ${(250 + state * 137.5) % 360})`;
}

const titleOf = (state: State) =>
  typeof state === "number" ? `Cluster ${state}` : state === "outlier" ? "Outliers" : "Training";

const dotOf = ({ time, x, y, state }: Sample): Dot => ({
  id: `${moment(time)} (${String(time % 1000).padStart(3, "0")} ms) · ${titleOf(state)}`,
  x,
  y,
  colour: colourOf(state),
  cross: state === "outlier",
});

/** The samples up to `until`, on axes that hold still during a replay. */
function Plane({ samples, until, x, y }: { samples: Sample[]; until: number; x: string; y: string }) {
  const extent = useMemo(() => samples.map(dotOf), [samples]);
  const reached = samples.findLastIndex(({ time }) => time <= until) + 1;
  const [dots, states] = useMemo(() => {
    const states = groupBy(samples.slice(0, reached), ({ state }) => state).map(([state, own]) => ({
      state,
      id: String(state),
      x: mean(own.map(({ x }) => x))!,
      y: mean(own.map(({ y }) => y))!,
      colour: colourOf(state),
      rows: own.reduce((sum, { rows }) => sum + rows, 0),
    }));
    return [extent.slice(0, reached), states.sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }))];
  }, [extent, reached]);
  return (
    <>
      <Scatter
        {...{ dots, extent }}
        groups={states.filter(({ state }) => typeof state === "number")}
        xLabel={x}
        yLabel={y}
        height={340}
        ringed={[dots.at(-1)?.id]}
        onPick={(_, index) => goTo(samples[index]!.time)}
      />
      <ul class="keys" aria-label="Clusters">
        {states.map(({ state, colour, rows }) => (
          <li key={state}>
            <i class={state === "outlier" ? "cross" : "dot"} style={{ color: colour }} />
            {titleOf(state)} <b>{count(rows)}</b>
          </li>
        ))}
      </ul>
    </>
  );
}

export function Clusters({ view, focus, params }: { view: View; focus: Focus; params: Route["params"] }) {
  const features = featuresOf(view);
  const x = features.find((name) => name === params.x) ?? features[0]!;
  const y = features.find((name) => name === params.y) ?? features[1]!;
  const loaded = useFollowed(
    focus,
    (range, signal) => loadSamples({ ...range, table: view, key: focus.key }, [x, y], signal),
    [x, y],
  );
  const options = features.map((name) => ({ name }));
  return (
    <Card
      title="Feature against feature"
      tools={
        <div class="tools">
          <Choice label="Across" value={x} options={options} onChange={(x) => go({ x })} />
          <Choice label="Up" value={y} options={options} onChange={(y) => go({ y })} />
        </div>
      }
    >
      <When loaded={loaded}>
        {({ found }) =>
          found.length ? (
            <Plane samples={found} until={focus.live ? Infinity : focus.time} x={x} y={y} />
          ) : (
            <p class="note">No row in this span has both.</p>
          )
        }
      </When>
    </Card>
  );
}
