// One frame, ready to show: each place's row and look.
import { sensorsOf } from "../api/incidents";
import type { Incident, ViewRow } from "../api/types";
import type { Colouring } from "./colourings";
import type { Kind } from "./kinds";
import { type Look, NO_DATA } from "./looks";
import type { Places } from "./places";

export interface Scene {
  rows: Map<string, ViewRow>;
  /** It lacks the junctions, which are nodes without a sensor. */
  looks: Map<string, Look>;
  /** For each affected sensor, the strongest one of its incident. */
  leaders: Map<string, string>;
}

function leadersOf(rows: Scene["rows"], incidents: Incident[]): Scene["leaders"] {
  const leaders = new Map<string, string>();
  for (const incident of incidents.filter(({ kind }) => kind === "anomaly")) {
    const alarms = sensorsOf(incident).filter((key) => rows.get(key)?.alarm);
    const [strongest, ...others] = alarms.sort((a, b) => rows.get(b)!.score! - rows.get(a)!.score!);
    for (const key of others) if (key !== strongest) leaders.set(key, strongest!);
  }
  return leaders;
}

/** `incidents` are those that were open at the rows' time. */
export function sceneOf(
  list: ViewRow[],
  kind: Kind,
  colouring: Colouring,
  places: Places,
  network: boolean,
  incidents: Incident[],
): Scene {
  const rows = new Map(list.map((row) => [String(row[kind.key]), row]));
  const leaders = leadersOf(rows, incidents);
  const looks = new Map<string, Look>();
  for (const [key, row] of rows) looks.set(key, colouring.look(row, leaders.has(key)));
  for (const [key, place] of places) {
    if (!looks.has(key) && (!network || place.properties?.sensor)) looks.set(key, NO_DATA);
  }
  return { rows, looks, leaders };
}
