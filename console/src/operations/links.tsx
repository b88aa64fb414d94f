// A hub's edges and an edge's upstream, as a table and as boxes of the graph.
import type { Link } from "../api/types";
import { age, bytes, count, duration, moment, NOTHING } from "../format";
import { previewOf } from "../sql/tables";
import { Badge, Card, type Tone } from "../ui/parts";
import { Table } from "../ui/table";
import type { Stage } from "./graph";
import type { State } from "./state";

const STATES: Record<Link["state"], { tone: Tone; text: string }> = {
  waiting: { tone: "plain", text: "Waiting" },
  up: { tone: "good", text: "Up" },
  slow: { tone: "warn", text: "Slow" },
  lost: { tone: "bad", text: "Lost" },
};

export const linkId = ({ kind, name }: Link) => `${kind} ${name}`;

function troubleOf({ state, problem }: Link): Stage["trouble"] {
  if (problem && state !== "lost") return { tone: "bad", text: problem };
  return state === "up" ? undefined : STATES[state];
}

/** The server does not say which streams a link carries, so each is joined to all of them. */
export function linkStages({ links, streams }: State): Stage[] {
  return links.map((link) => ({
    id: linkId(link),
    name: link.name,
    ...(link.kind === "edge"
      ? { kind: "Edge", column: 0, inputs: [] }
      : { kind: "Upstream", column: 2, inputs: streams.map(({ name }) => name) }),
    href: previewOf("weir_links"),
    facts: `Delay ${duration(link.delay_seconds)} · backlog ${bytes(link.backlog_bytes)}`,
    flowing: link.state === "up" && !link.problem,
    trouble: troubleOf(link),
  }));
}

export function Links({ links }: Pick<State, "links">) {
  return (
    <Card title="Links" note="The backlog is the part of an edge's log that its hub has yet to get.">
      <Table
        rows={links}
        none="There are none to show."
        columns={[
          { title: "Name", cell: (row) => row.name },
          { title: "Kind", cell: (row) => row.kind },
          { title: "State", cell: ({ state }) => <Badge tone={STATES[state].tone}>{STATES[state].text}</Badge> },
          { title: "Delay", kind: "number", cell: (row) => duration(row.delay_seconds) },
          {
            title: "Last heard",
            kind: "number",
            cell: ({ last_heard }) => (last_heard ? `${age(last_heard)} ago` : NOTHING),
          },
          { title: "Times lost", kind: "number", cell: (row) => count(row.times_lost) },
          { title: "Backlog", kind: "number", cell: (row) => bytes(row.backlog_bytes) },
          { title: "Rows until", cell: (row) => moment(row.rows_until) },
          { title: "Partials until", cell: (row) => moment(row.partials_until) },
          { title: "Problem", kind: "long", cell: (row) => row.problem },
        ]}
      />
    </Card>
  );
}
