import type { Alert } from "../api/types";
import { count } from "../format";
import { Badge } from "../ui/parts";
import { byUrgency, isCalling, SEVERITIES } from "./state";

/** The number of active alerts, coloured by the worst that nobody has dealt with. */
export function AlertCount({ active }: { active: Alert[] }) {
  if (active.length === 0) return null;
  const calling = active.filter(isCalling).sort(byUrgency);
  return (
    <span
      class="alert-count"
      title={`${count(active.length)} active, ${count(calling.length)} neither acknowledged nor shelved`}
    >
      <Badge tone={calling[0] ? SEVERITIES[calling[0].severity].tone : "plain"}>{count(active.length)}</Badge>
    </span>
  );
}
