import type { Alert, Incident, Stream, View } from "../api/types";
import { outlookOf } from "../map/runoff";
import { lineageOf, pageOf, viewLink } from "../views";

/** The address of an alert's key at its start: in the view that raised it, or the nearest one made from its table. */
export function originOf(alert: Alert, views: View[], streams: Stream[]): string | undefined {
  const at = { key: alert.key ?? undefined, time: alert.start_time };
  const own = views.find(
    ({ name, kind }) => name === alert.input || (kind === "runoff" && outlookOf(name) === alert.input),
  );
  // The key of an anomaly view's own alert is its incident.
  if (own?.kind === "anomaly" && alert.rule === own.name) {
    return viewLink(own, { ...at, key: (JSON.parse(alert.details ?? "{}") as Partial<Incident>).node });
  }
  if (own) return viewLink(own, at);
  const key = streams.find(({ name }) => name === alert.input)?.key.join();
  const distance = (view: View) => lineageOf(view.name, views).indexOf(alert.input);
  const [nearest] = views
    .filter((view) => pageOf(view) === "signals" && view.key.join() === key && distance(view) > 0)
    .sort((a, b) => distance(a) - distance(b));
  return nearest && viewLink(nearest, at);
}
