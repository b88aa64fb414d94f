import { useEffect, useRef } from "preact/hooks";
import { get } from "../api/client";
import type { Place, View, ViewMap } from "../api/types";
import { useLoad } from "../load";
import type { Frame } from "./frames";

export type Places = Map<string, Place>;

const RETRY_MS = 5000;

/** A view's map, or null if it has none. It is read again after a failure, and when the view has been rebuilt. */
export function usePlaces(view: View, latest?: Frame) {
  // Which nodes are sensors is known only once there are rows.
  const map = useLoad(
    async (signal) => view.map && get<ViewMap>(`views/${view.name}/map`, signal),
    [view.name, view.map],
    { refresh: view.last_time === null },
  );
  const definition = latest?.rows[0]?.definition;
  const drawn = useRef(definition);
  useEffect(() => {
    if (definition && drawn.current && definition !== drawn.current) map.reload();
    drawn.current = definition ?? drawn.current;
  }, [definition]);
  useEffect(() => {
    const timer = map.error && setTimeout(map.reload, RETRY_MS);
    return () => clearTimeout(timer);
  }, [map.error]);
  return map;
}

export function placesOf(map: ViewMap | null | undefined): Places {
  return new Map(map?.features.filter((place) => place.id != null).map((place) => [String(place.id), place]));
}
