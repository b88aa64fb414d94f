import { quoted, sql } from "./client";
import type { Incident } from "./types";

export const MOST_INCIDENTS = 500;

/** A view's incidents, open ones first and then the newest, optionally only those that overlap a range. */
export function incidentsOf(view: string, signal: AbortSignal, range?: [string, string]) {
  const overlap = range ? "WHERE (end_time IS NULL OR end_time >= $1) AND start_time <= $2" : "";
  const query = `SELECT * FROM ${quoted(`${view}_incidents`)} ${overlap}
    ORDER BY end_time IS NOT NULL, start_time DESC LIMIT ${MOST_INCIDENTS}`;
  return sql<Incident>(query, range ?? [], signal);
}

export function sensorsOf(incident: Incident): string[] {
  return [incident.node, ...(incident.affected?.split(",").map((each) => each.trim()) ?? [])];
}
