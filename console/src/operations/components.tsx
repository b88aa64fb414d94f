// Sources, views and sinks with their states, and the buttons that steer them.
import { useState } from "preact/hooks";
import { queryString, request } from "../api/client";
import type { Component } from "../api/types";
import { Badge, Card, Failure, type Tone } from "../ui/parts";
import { Table } from "../ui/table";
import type { Stage } from "./graph";

const STATES: Record<Component["state"], { tone: Tone; text: string; actions: string[] }> = {
  running: { tone: "good", text: "Running", actions: ["Suspend", "Stop"] },
  suspended: { tone: "warn", text: "Suspended", actions: ["Resume", "Stop"] },
  stopped: { tone: "bad", text: "Stopped", actions: ["Start"] },
};

/** A box that is not running says so, in place of the trouble that follows from it. */
export function withState(stage: Stage, components: Component[]): Stage {
  const state = components.find(({ id }) => id === stage.component)?.state ?? "running";
  return state === "running" ? stage : { ...stage, flowing: false, trouble: STATES[state] };
}

export function Components({
  components,
  admin,
  onDone,
}: {
  components: Component[];
  admin: boolean;
  onDone: () => void;
}) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<Error>();
  const steer = async (id: string, action: string) => {
    setBusy(true);
    setError(undefined);
    await request(`components/${action.toLowerCase()}${queryString({ id })}`, { method: "POST" }).catch(setError);
    setBusy(false);
    onDone();
  };
  return (
    <Card title="Components" note="A state outlives a restart.">
      <Failure error={error} />
      <Table
        rows={components}
        none="There are none to show."
        columns={[
          { title: "Name", cell: (row) => row.name },
          { title: "Kind", cell: (row) => row.kind },
          { title: "State", cell: ({ state }) => <Badge tone={STATES[state].tone}>{STATES[state].text}</Badge> },
          {
            title: "Attributes",
            kind: "long",
            cell: ({ attributes }) =>
              Object.entries(attributes)
                .map(([name, value]) => `${name}=${value}`)
                .join(", "),
          },
          { title: "Problem", kind: "long", cell: (row) => row.problem },
          {
            title: "",
            cell: ({ id, state }) =>
              admin && (
                <span class="tools">
                  {STATES[state].actions.map((action) => (
                    <button key={action} disabled={busy} onClick={() => steer(id, action)}>
                      {action}
                    </button>
                  ))}
                </span>
              ),
          },
        ]}
      />
    </Card>
  );
}
