import { useLayoutEffect, useRef } from "preact/hooks";
import type { About, ViewMap } from "../api/types";
import { adjust, go } from "../route";
import { Drawing } from "./drawing";
import type { Scene } from "./scene";

interface Props {
  map: ViewMap;
  basemap: About["basemap"];
  scene: Scene;
  position?: string;
  chosen?: string;
  hovered?: string;
  neighbours: string[];
  onHover: (key?: string) => void;
}

/** Keeps a Leaflet map in step with its properties. */
export function Canvas({ map, basemap, scene, position, chosen, hovered, neighbours, onHover }: Props) {
  const element = useRef<HTMLDivElement>(null);
  const drawing = useRef<Drawing | null>(null);
  useLayoutEffect(() => {
    const made = new Drawing(element.current!, map, basemap, {
      pick: (key) => go({ key }),
      hover: onHover,
      move: (at) => adjust({ at }),
    });
    drawing.current = made;
    return () => made.remove();
  }, [map]);
  useLayoutEffect(() => drawing.current?.moveTo(position), [map, position]);
  useLayoutEffect(() => drawing.current?.show(scene), [map, scene]);
  useLayoutEffect(
    () => drawing.current?.outline([chosen, hovered], neighbours),
    [map, chosen, hovered, neighbours.join("\n")],
  );
  return <div class="canvas" ref={element} role="application" aria-label="Map" />;
}
