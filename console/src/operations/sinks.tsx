import { count, moment } from "../format";
import { Badge, Card } from "../ui/parts";
import { Table } from "../ui/table";
import type { State } from "./state";

export function Sinks({ sinks }: Pick<State, "sinks">) {
  return (
    <Card title="Sinks" note="Rows since the server started.">
      <Table
        rows={sinks}
        none="There are none to show."
        columns={[
          { title: "Sink", cell: (row) => row.name },
          { title: "Input", cell: (row) => row.input },
          {
            title: "State",
            kind: "long",
            cell: ({ problem, unsent_from }) => (
              <>
                <Badge tone={problem ? "bad" : "good"}>
                  {problem ? "Problem" : unsent_from ? "Sending" : "Up to date"}
                </Badge>{" "}
                {problem}
              </>
            ),
          },
          { title: "Sent", kind: "number", cell: (row) => count(row.sent) },
          { title: "Unsent from", cell: (row) => moment(row.unsent_from) },
        ]}
      />
    </Card>
  );
}
