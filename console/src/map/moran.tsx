import { useEffect, useMemo } from "preact/hooks";
import { go } from "../route";
import { Card } from "../ui/parts";
import { Scatter } from "../ui/scatter";
import { NOT_SIGNIFICANT } from "./colourings";
import { mean } from "./kinds";
import type { Scene } from "./scene";

interface Props {
  scene: Scene;
  chosen?: string;
  hovered?: string;
  onHover: (key?: string) => void;
}

/** Each place against its neighbours, in the map's colours. Pointing and choosing carry over to the map. */
export function MoranScatter({ scene, chosen, hovered, onHover }: Props) {
  // A plot that goes away under the pointer gets no event for leaving.
  useEffect(() => () => onHover(), []);
  const dots = useMemo(() => {
    const centre = mean([...scene.rows.values()].map((row) => row.value)) ?? 0;
    return [...scene.rows].flatMap(([id, { value, lag }]) => {
      const look = scene.looks.get(id)!;
      return value == null || lag == null
        ? []
        : { id, x: value - centre, y: lag, colour: look === NOT_SIGNIFICANT ? "#9aa5b0" : look.colour };
    });
  }, [scene]);
  return (
    <Card title="Moran scatter plot">
      {dots.length === 0 ? (
        <p class="note">No place has both a value and neighbours in this interval.</p>
      ) : (
        <Scatter
          dots={dots}
          xLabel="Deviation from the mean"
          yLabel="Neighbours' deviation"
          ringed={[chosen, hovered]}
          onHover={onHover}
          onPick={(key) => go({ key })}
        />
      )}
    </Card>
  );
}
