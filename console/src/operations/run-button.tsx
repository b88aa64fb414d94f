import { useState } from "preact/hooks";
import { request } from "../api/client";
import type { Run } from "../api/types";
import { counted } from "../format";
import { Badge, type Tone } from "../ui/parts";

export function RunButton({ job, onDone }: { job: string; onDone: () => void }) {
  const [state, setState] = useState<"running" | { tone: Tone; text: string }>();
  const run = async () => {
    setState("running");
    try {
      const { rows }: Run = await (await request(`jobs/${job}/run`, { method: "POST" })).json();
      setState({ tone: "good", text: `Wrote ${counted(rows ?? 0, "row")}` });
    } catch (error) {
      setState({ tone: "bad", text: (error as Error).message });
    }
    onDone();
  };
  return (
    <span class="tools">
      <button disabled={state === "running"} onClick={run}>
        {state === "running" ? "Running…" : "Run now"}
      </button>
      <span role="status">{typeof state === "object" && <Badge tone={state.tone}>{state.text}</Badge>}</span>
    </span>
  );
}
