// What state alerts are in, and how they are grouped and ordered.
import type { Alert } from "../api/types";
import { groupBy } from "../lists";

export const SEVERITIES = {
  critical: { rank: 3, tone: "bad", colour: "#b2182b" },
  warning: { rank: 2, tone: "warn", colour: "#d98e00" },
  info: { rank: 1, tone: "plain", colour: "#5b6b7b" },
} as const;

export const isActive = (alert: Alert) => alert.state === "active";

/** A cleared alert keeps the `shelved_until` that it last had, whatever became of that shelf. */
export const isShelved = (alert: Alert) => isActive(alert) && Date.parse(alert.shelved_until ?? "") > Date.now();

/** It is active, and nobody has dealt with it. */
export const isCalling = (alert: Alert) => isActive(alert) && !alert.acknowledged_time && !isShelved(alert);

export function byUrgency(a: Alert, b: Alert): number {
  const rank = (alert: Alert) => (isActive(alert) ? SEVERITIES[alert.severity].rank : 0);
  return rank(b) - rank(a) || Date.parse(b.start_time) - Date.parse(a.start_time) || a.alert.localeCompare(b.alert);
}

/** The group with the most urgent alert comes first. Acknowledging moves nothing under the pointer. */
export function grouped(alerts: Alert[]): [string, Alert[]][] {
  return groupBy(alerts.toSorted(byUrgency), (alert) => alert.group_name);
}
