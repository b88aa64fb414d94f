import type { PageProps } from "../page";
import { link } from "../route";
import { Tabs } from "../ui/parts";
import { Incidents } from "./incidents";
import { Jobs } from "./jobs";
import { Pipeline } from "./pipeline";
import { Rejects } from "./rejects";

/** A new panel needs only an entry here. */
const PANELS = [
  { name: "pipeline", title: "Pipeline", Panel: Pipeline },
  { name: "incidents", title: "Incidents", Panel: Incidents },
  { name: "rejects", title: "Rejects", Panel: Rejects },
  { name: "jobs", title: "Jobs", Panel: Jobs },
] as const;

export function OperationsPage(page: PageProps) {
  const { name, Panel } = PANELS.find((each) => each.name === page.route.subject) ?? PANELS[0];
  return (
    <>
      <div class="bar">
        <Tabs
          label="Panels"
          current={name}
          tabs={PANELS.map((each) => ({ ...each, href: link("operations", each.name) }))}
        />
      </div>
      <div class="stack">
        <Panel {...page} />
      </div>
    </>
  );
}
