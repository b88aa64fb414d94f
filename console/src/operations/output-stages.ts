// Rules, alerts and sinks as boxes of the graph.
import type { Alert, View } from "../api/types";
import { age, count, counted, NOTHING } from "../format";
import { link } from "../route";
import { previewOf } from "../sql/tables";
import type { Stage } from "./graph";
import type { State } from "./state";

/** `tables` are the other boxes. */
export function outputStages(
  { rules, sinks }: State,
  views: View[],
  active: Alert[] | null | undefined,
  tables: Stage[],
): Stage[] {
  // A view's further tables, such as NAME_incidents, have no box of their own.
  const boxOf = (table: string) => {
    if (table === "alert_log") return "alerts";
    return tables.some(({ id }) => id === table) ? table : table.replace(/_[a-z]+$/, "");
  };
  const ruleStages = rules.map(({ name, input, severity, active, failed_rows }): Stage => ({
    id: `rule ${name}`,
    kind: "Rule",
    name,
    inputs: [boxOf(input)],
    column: 2,
    href: link("alerts", undefined, { rule: name }),
    facts: `${severity} · ${count(active)} active`,
    trouble: failed_rows ? { tone: "warn", text: counted(failed_rows, "failed row") } : undefined,
  }));
  const sinkStages = sinks.map(({ name, input, sent, unsent_from, problem }): Stage => ({
    id: `sink ${name}`,
    component: `sinks.${name}`,
    kind: "Sink",
    name,
    inputs: [boxOf(input)],
    column: 2,
    href: previewOf("weir_sinks"),
    facts: `${count(sent)} sent · ${unsent_from ? `${age(unsent_from)} behind` : "up to date"}`,
    trouble: problem ? { tone: "bad", text: problem } : undefined,
  }));
  const alerts: Stage = {
    id: "alerts",
    kind: "Table",
    name: "alerts",
    inputs: [
      ...ruleStages.map(({ id }) => id),
      ...views.filter(({ kind }) => kind === "anomaly").map(({ name }) => name),
    ],
    column: 3,
    href: link("alerts"),
    facts: `${active ? count(active.length) : NOTHING} active`,
  };
  const used = alerts.inputs.length > 0 || sinkStages.some(({ inputs }) => inputs.includes(alerts.id));
  return [...ruleStages, ...(used ? [alerts] : []), ...sinkStages];
}
