import { useMemo } from "preact/hooks";
import type { Row } from "../api/types";
import { counted, duration, text } from "../format";
import { go, linkWith, type Route } from "../route";
import { Chart } from "../ui/chart";
import { Choice, Tabs } from "../ui/parts";
import { type Column, Table } from "../ui/table";
import { Download } from "./download";
import { isNumeric, plotOf } from "./plot";
import type { Result } from "./run";

export function Results({
  query,
  result: { rows, cut, seconds },
  params,
}: {
  query: string;
  result: Result;
  params: Route["params"];
}) {
  const names = Object.keys(rows[0] ?? {});
  const x = names.find((name) => name === params.x) ?? names[0] ?? "";
  const chart = params.show === "chart";
  const plot = useMemo(() => chart && plotOf(rows, x), [rows, x, chart]);
  const columns = useMemo(
    () =>
      names.map((name): Column<Row> => ({
        title: name,
        kind: isNumeric(rows, name) ? "number" : undefined,
        cell: (row) => (row[name] == null ? <span class="null">null</span> : text(row[name])),
      })),
    [rows],
  );
  const tabs = [
    { name: "table", title: "Table", href: linkWith({ show: undefined }) },
    { name: "chart", title: "Chart", href: linkWith({ show: "chart" }) },
  ];
  return (
    <section class="card results" aria-label="Result">
      <header>
        <div class="tools">
          <Tabs label="Show as" current={chart ? "chart" : "table"} tabs={tabs} />
          {chart && (
            <Choice
              label="Along"
              value={x}
              options={names.map((name) => ({ name }))}
              onChange={(name) => go({ x: name })}
            />
          )}
          <span class="note">
            {cut && "The first "}
            {counted(rows.length, "row")} in {duration(seconds)}
            {cut && ". A download has all of them."}
          </span>
        </div>
        <Download query={query} />
      </header>
      {!chart ? (
        <Table rows={rows} columns={columns} none="The query gave no rows." />
      ) : plot ? (
        <Chart plot={plot} height={340} />
      ) : (
        <p class="note">
          A chart needs a column of numbers besides {x || "its axis"}. Along times or numbers it needs one row for each,
          or one for each of up to six names in a text column.
        </p>
      )}
    </section>
  );
}
