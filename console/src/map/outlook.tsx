// A forecast's peak, and when it crosses the threshold.
import { decimal, figure, formatRelativeTime, moment, NOTHING } from "../format";
import { HOUR } from "../time";
import { type Figure, Figures } from "../ui/parts";

/** A row of `NAME_outlook`. */
export interface Outlook {
  time: string;
  peak_flow: number | null;
  peak_time: string | null;
  threshold: number | null;
  exceeds: boolean | null;
  hours_to_threshold: number | null;
}

/** The start of the first interval in which the flow reaches the threshold, if there is one. */
function getCrossingTime({ time, exceeds, hours_to_threshold: hours }: Outlook): number | undefined {
  return exceeds && hours != null ? Date.parse(time) + Math.round(hours * HOUR) : undefined;
}

function formatVerdict({ threshold, exceeds, hours_to_threshold: hours }: Outlook): string {
  if (threshold == null) return "None set";
  if (exceeds == null) return "Unknown";
  if (!exceeds) return "Not reached";
  return hours ? "Forecast" : "Reached";
}

export function OutlookFigures({ outlook }: { outlook: Outlook }) {
  const [day, hour = NOTHING] = outlook.peak_time ? moment(outlook.peak_time).split(" ") : [];
  const crossingTime = getCrossingTime(outlook);
  const figures: Figure[] = [
    ["Peak, m³/s", decimal(outlook.peak_flow, 1)],
    [day ? `On ${day}` : "Peak time", hour],
    [outlook.threshold ? `Threshold, ${figure(outlook.threshold)}` : "Threshold", formatVerdict(outlook)],
  ];
  return (
    <div class={outlook.exceeds ? "outlook exceeds" : "outlook"}>
      <Figures figures={figures} />
      {crossingTime !== undefined && (
        <p class="crossing">
          {outlook.hours_to_threshold ? "Crossing" : "Over the threshold"} at {moment(crossingTime)},{" "}
          {formatRelativeTime(crossingTime)}
        </p>
      )}
    </div>
  );
}
