import { useMemo } from "preact/hooks";
import type { ViewState } from "../api/types";
import { count, duration, moment } from "../format";
import { useLoad } from "../load";
import { NoViews } from "../map/welcome";
import type { PageProps } from "../page";
import { link } from "../route";
import { Badge, Card, When } from "../ui/parts";
import { Table } from "../ui/table";
import { viewLink } from "../views";
import { Components, withState } from "./components";
import { Graph } from "./graph";
import { Links, linkStages } from "./links";
import { outputStages } from "./output-stages";
import { Sinks } from "./sinks";
import { perSecond, stagesOf } from "./stages";
import { loadState, rateMeter } from "./state";

export function Pipeline({ about, views, active }: PageProps) {
  const rate = useMemo(rateMeter, []);
  const loaded = useLoad((signal) => loadState(rate, signal), [], { every: 2000 });
  return (
    <When loaded={loaded}>
      {(state) => {
        const tables = stagesOf(state, views);
        const stages = [...tables, ...outputStages(state, views, active.data, tables), ...linkStages(state)];
        const viewOf = (row: ViewState) => views.find(({ name }) => name === row.view);
        if (stages.length === 0) return <NoViews admin={about.admin} />;
        return (
          <>
            {state.withheld.length > 0 && <p class="notice">Your token may not read {state.withheld.join(", ")}.</p>}
            <Card title="Data flow" note="Rates are over the last 20 seconds.">
              <Graph stages={stages.map((stage) => withState(stage, state.components))} />
            </Card>
            {state.links.length > 0 && <Links links={state.links} />}
            {state.components.length > 0 && (
              <Components components={state.components} admin={about.admin} onDone={loaded.reload} />
            )}
            <Card title="Sources" note="Records since the server started.">
              <Table
                rows={state.sources}
                none="There are none to show."
                columns={[
                  { title: "Source", cell: (row) => row.source },
                  { title: "Stream", cell: (row) => row.stream },
                  {
                    title: "State",
                    kind: "long",
                    cell: (row) =>
                      row.problem ? (
                        <>
                          <Badge tone="bad">Problem</Badge> {row.problem}
                        </>
                      ) : (
                        row.rate !== undefined && (
                          <Badge tone={row.rate ? "good" : "plain"}>{row.rate ? "Receiving" : "Idle"}</Badge>
                        )
                      ),
                  },
                  { title: "Rate", kind: "number", cell: (row) => perSecond(row.rate) },
                  { title: "Stored", kind: "number", cell: (row) => count(row.stored) },
                  { title: "Repeats", kind: "number", cell: (row) => count(row.repeats) },
                  { title: "Filtered", kind: "number", cell: (row) => count(row.filtered) },
                  {
                    title: "Rejected",
                    kind: "number",
                    cell: ({ stream, rejected }) =>
                      rejected ? <a href={link("operations", "rejects", { stream })}>{count(rejected)}</a> : 0,
                  },
                ]}
              />
            </Card>
            <Card title="Views">
              <Table
                rows={state.views}
                none="There are none to show."
                columns={[
                  {
                    title: "View",
                    cell: (row) => {
                      const view = viewOf(row);
                      return <a href={view && viewLink(view)}>{row.view}</a>;
                    },
                  },
                  {
                    title: "Latest rows",
                    cell: (row) => {
                      const view = viewOf(row);
                      return (
                        <>
                          {moment(view?.last_time)} {view?.stale && <Badge tone="warn">Stale</Badge>}
                        </>
                      );
                    },
                  },
                  { title: "Closed until", cell: (row) => moment(row.closed_until) },
                  { title: "Lag", kind: "number", cell: (row) => duration(row.watermark_lag_seconds) },
                  { title: "Open intervals", kind: "number", cell: (row) => count(row.open_intervals) },
                  { title: "Late rows", kind: "number", cell: (row) => count(row.late_rows) },
                  { title: "To correct", kind: "number", cell: (row) => duration(row.pending_seconds || null) },
                  { title: "Advice", kind: "long", cell: (row) => row.advice },
                ]}
              />
            </Card>
            {state.sinks.length > 0 && <Sinks sinks={state.sinks} />}
          </>
        );
      }}
    </When>
  );
}
