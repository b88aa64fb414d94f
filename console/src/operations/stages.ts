// The pipeline as the boxes of a graph.
import type { View } from "../api/types";
import { count, counted, decimal, duration, moment, NOTHING } from "../format";
import { link } from "../route";
import { previewOf } from "../sql/tables";
import { inputsOf, viewLink } from "../views";
import type { Stage } from "./graph";
import { lastRun } from "./jobs";
import { linkId } from "./links";
import type { State } from "./state";

export const perSecond = (rate?: number) =>
  rate === undefined ? `${NOTHING} rows/s` : `${rate > 0 && rate < 10 ? decimal(rate, 1) : count(rate)} rows/s`;

export function stagesOf({ sources, streams, views: states, jobs, links }: State, views: View[]): Stage[] {
  const sourceId = ({ stream, source }: State["sources"][number]) => `${stream}/${source}`;
  const edges = links.filter(({ kind }) => kind === "edge").map(linkId);
  return [
    ...sources.map((source): Stage => ({
      id: sourceId(source),
      component: `sources.${source.source}`,
      kind: "Source",
      name: source.source,
      inputs: [],
      column: 0,
      href: link("operations", "rejects", { stream: source.stream }),
      facts: `${perSecond(source.rate)} · ${count(source.stored)} stored`,
      flowing: Boolean(source.rate),
      trouble: source.problem
        ? { tone: "bad", text: source.problem }
        : source.rejected
          ? { tone: "warn", text: `${count(source.rejected)} rejected` }
          : undefined,
    })),
    ...streams.map(({ name, rows, rate }): Stage => ({
      id: name,
      kind: "Stream",
      name,
      column: 1,
      href: previewOf(name),
      inputs: [...sources.filter(({ stream }) => stream === name).map(sourceId), ...edges],
      facts: `${perSecond(rate)} · ${counted(rows, "row")}`,
      flowing: Boolean(rate),
    })),
    ...views.map((view): Stage => {
      const { name, kind, interval_seconds, stale, last_time } = view;
      const state = states.find((each) => each.view === name);
      const warning =
        state?.advice ??
        (stale ? (last_time ? `Stale since ${moment(last_time)}` : "No rows yet") : undefined) ??
        (state?.pending_seconds
          ? `${duration(state.pending_seconds)} to correct`
          : state?.late_rows
            ? counted(state.late_rows, "late row")
            : undefined);
      return {
        id: name,
        component: `views.${name}`,
        kind: `View · ${kind}`,
        name,
        inputs: inputsOf(view),
        column: 2,
        href: viewLink(view),
        facts: `Every ${interval_seconds ? duration(interval_seconds) : "row"} · lag ${duration(state?.watermark_lag_seconds)}`,
        trouble: warning ? { tone: "warn", text: warning } : undefined,
      };
    }),
    ...jobs.map((job): Stage => {
      const run = lastRun(job);
      return {
        id: job.name,
        kind: `Job · ${job.kind}`,
        name: job.name,
        inputs: [...new Set([...job.inputs, ...(job.after ? [job.after] : [])])],
        column: 3,
        href: link("operations", "jobs", { job: job.name }),
        facts: run ? `Ran ${moment(run.time)}` : "Has not run",
        trouble: run?.status === "failed" ? { tone: "bad", text: run.error ?? "Failed" } : undefined,
      };
    }),
  ];
}
