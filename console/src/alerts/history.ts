// What the list of active alerts lacks: those that have cleared.
import { sql } from "../api/client";
import type { Alert } from "../api/types";

const MOST_CLEARED = 200;

const CLEARED = `SELECT * FROM alerts WHERE state = 'cleared' AND $1 IN ('', rule)
  ORDER BY time DESC LIMIT ${MOST_CLEARED}`;

export const loadCleared = (rule: string | undefined, signal: AbortSignal) => sql<Alert>(CLEARED, [rule ?? ""], signal);

/** Each alert once. */
export function merged(active: Alert[], cleared: Alert[]): Alert[] {
  return [...new Map([...active, ...cleared].map((row) => [row.alert, row])).values()];
}
