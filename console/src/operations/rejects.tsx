import { sql } from "../api/client";
import { count, moment } from "../format";
import { useLoad } from "../load";
import type { PageProps } from "../page";
import { linkWith } from "../route";
import { Card, When } from "../ui/parts";
import { Table } from "../ui/table";

type Reject = Record<"time" | "stream" | "source" | "reason" | "payload", string>;

/** A reason without the value that it quotes, so that like ones count together. */
const CAUSE = String.raw`regexp_replace(reason, '(?s) \(found .*', '')`;
const MOST = 200;

export function Rejects({
  route: {
    params: { stream, cause },
  },
}: PageProps) {
  const causes = useLoad(
    (signal) =>
      sql<Reject & { n: number }>(
        `SELECT stream, source, ${CAUSE} AS reason, count(*) AS n, max(time) AS time FROM rejects
     WHERE $1 IN ('', stream) GROUP BY 1, 2, 3 ORDER BY n DESC, 1, 2, 3 LIMIT ${MOST}`,
        [stream ?? ""],
        signal,
      ),
    [stream],
    { every: 10_000 },
  );
  const records = useLoad(
    (signal) =>
      sql<Reject>(
        `SELECT time, stream, source, reason, left(payload, 500) AS payload FROM rejects
     WHERE $1 IN ('', stream) AND $2 IN ('', ${CAUSE}) ORDER BY time DESC LIMIT ${MOST}`,
        [stream ?? "", cause ?? ""],
        signal,
      ),
    [stream, cause],
    { every: 10_000 },
  );
  const origin = [
    { title: "Stream", cell: (row: Reject) => row.stream },
    { title: "Source", cell: (row: Reject) => row.source },
  ];
  return (
    <>
      <Card
        title={stream ? `Reasons in ${stream}` : "Reasons"}
        tools={
          (stream ?? cause) && (
            <a class="button" href={linkWith({ stream: undefined, cause: undefined })}>
              All rejects
            </a>
          )
        }
      >
        <When loaded={causes}>
          {(rows) => (
            <Table
              rows={rows}
              none="Nothing has been rejected."
              step={10}
              chosen={({ reason }) => reason === cause}
              columns={[
                {
                  title: "Reason",
                  kind: "long",
                  cell: ({ reason }) => <a href={linkWith({ cause: reason })}>{reason}</a>,
                },
                { title: "Records", kind: "number", cell: (row) => count(row.n) },
                ...origin,
                { title: "Latest", cell: (row) => moment(row.time) },
              ]}
            />
          )}
        </When>
      </Card>
      <Card title="Latest records" note="The start of each. The table rejects has them whole.">
        <When loaded={records}>
          {(rows) => (
            <Table
              rows={rows}
              none="There are none."
              step={25}
              columns={[
                { title: "Arrived", cell: (row) => moment(row.time) },
                ...origin,
                { title: "Reason", kind: "long", cell: (row) => row.reason },
                { title: "Record", kind: "long", cell: (row) => <code>{row.payload}</code> },
              ]}
            />
          )}
        </When>
      </Card>
    </>
  );
}
