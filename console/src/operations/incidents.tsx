import { incidentsOf, MOST_INCIDENTS, sensorsOf } from "../api/incidents";
import { decimal, moment } from "../format";
import { useLoad } from "../load";
import type { PageProps } from "../page";
import { link } from "../route";
import { Badge, Card, Empty, When } from "../ui/parts";
import { Table } from "../ui/table";

function OfView({ view }: { view: string }) {
  const incidents = useLoad((signal) => incidentsOf(view, signal), [view], { every: 5000 });
  return (
    <Card title={`Incidents in ${view}`} note={`Open ones first, and then the latest, up to ${MOST_INCIDENTS}.`}>
      <When loaded={incidents}>
        {(rows) => (
          <Table
            rows={rows}
            none="There have been none."
            step={25}
            columns={[
              {
                title: "Sensor",
                cell: ({ node, start_time, end_time }) => (
                  <a href={link("map", view, { key: node, time: end_time ? start_time : undefined })}>{node}</a>
                ),
              },
              {
                title: "State",
                cell: (row) => (
                  <Badge tone={row.end_time ? "plain" : row.cause ? "warn" : "bad"}>
                    {row.end_time ? "Ended" : "Open"}
                  </Badge>
                ),
              },
              { title: "What", cell: (row) => (row.cause ? `Sensor fault: ${row.cause}` : "Anomaly") },
              { title: "Started", cell: (row) => moment(row.start_time) },
              { title: "Ended", cell: (row) => moment(row.end_time) },
              { title: "Score", kind: "number", cell: (row) => decimal(row.score, 1) },
              { title: "Also affected", kind: "long", cell: (row) => sensorsOf(row).slice(1).join(", ") },
            ]}
          />
        )}
      </When>
    </Card>
  );
}

export function Incidents({ views }: PageProps) {
  const watching = views.filter(({ kind }) => kind === "anomaly");
  if (watching.length === 0) {
    return (
      <Empty title="Nothing watches for incidents">
        <p>
          A view with <code>kind = "anomaly"</code> reports bursts and broken sensors here. To see one, run{" "}
          <code>weir demo water</code>.
        </p>
      </Empty>
    );
  }
  return (
    <>
      {watching.map(({ name }) => (
        <OfView key={name} view={name} />
      ))}
    </>
  );
}
