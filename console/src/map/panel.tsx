// Beside the map: the whole view, or the chosen place.
import { useMemo } from "preact/hooks";
import type { Place, View, ViewRow } from "../api/types";
import { text } from "../format";
import { linkWith } from "../route";
import { Card, Figures } from "../ui/parts";
import { Table } from "../ui/table";
import { History } from "./history";
import { Hydrograph } from "./hydrograph";
import type { Kind } from "./kinds";
import { Swatch } from "./legend";
import { NO_DATA } from "./looks";
import { MoranScatter } from "./moran";
import type { Scene } from "./scene";
import type { Span } from "../ui/span";

interface Props {
  view: View;
  kind: Kind;
  scene: Scene;
  span: Span;
  time: number;
  /** All of the interval's rows, also those that the scene leaves out. */
  rows: ViewRow[];
  parameter?: string;
  hovered?: string;
  onHover: (key?: string) => void;
}

function PlaceList({ keys, kind, scene, none }: { keys: string[]; kind: Kind; scene: Scene; none: string }) {
  const look = (key: string) => scene.looks.get(key) ?? NO_DATA;
  return (
    <Table
      rows={keys}
      none={none}
      step={8}
      columns={[
        { title: kind.noun, cell: (key) => <a href={linkWith({ key })}>{key}</a> },
        {
          title: "State",
          cell: (key) => (
            <span class="state">
              <Swatch look={look(key)} />
              {look(key).label}
            </span>
          ),
        },
        {
          title: kind.headline.title,
          kind: "number",
          cell: (key) => scene.rows.has(key) && kind.headline.text(scene.rows.get(key)!),
        },
      ]}
    />
  );
}

export function Overview(props: Props) {
  const { view, kind, scene, span, time, parameter } = props;
  const [figures, ranked] = useMemo(() => {
    const concerns = [...scene.rows].map(([key, row]) => ({ key, concern: kind.ranking.concern(row) }));
    const ranked = concerns.filter(({ concern }) => concern != null).sort((a, b) => b.concern! - a.concern!);
    return [kind.summary([...scene.rows.values()]), ranked.map(({ key }) => key)] as const;
  }, [scene]);
  return (
    <>
      <section class="card" aria-label="Summary">
        <Figures figures={figures} />
      </section>
      {view.kind === "lisa" && <MoranScatter {...props} />}
      {view.kind === "runoff" && <Hydrograph {...props} />}
      {kind.overall && <History view={view} series={kind.overall} span={span} time={time} only={{ parameter }} />}
      <Card title={kind.ranking.title}>
        <PlaceList
          {...props}
          keys={ranked}
          none={
            [...scene.rows.values()].some(kind.isJudged ?? ((row) => row.status === "ok"))
              ? "None in this interval."
              : "Nothing was judged in this interval."
          }
        />
      </Card>
    </>
  );
}

export function Detail(props: Props & { chosen: string; place?: Place; neighbours: string[] }) {
  const { view, kind, scene, span, time, parameter, chosen, place, neighbours } = props;
  const row = scene.rows.get(chosen);
  const look = scene.looks.get(chosen) ?? NO_DATA;
  const details = Object.entries(place?.properties?.details ?? {}).filter(
    ([, value]) => value != null && value !== chosen,
  );
  const history = { view, span, time };
  return (
    <>
      <Card
        title={`${kind.noun} ${chosen}`}
        tools={
          <a class="button" href={linkWith({ key: undefined })}>
            Close
          </a>
        }
      >
        <p class="state">
          <Swatch look={look} />
          {look.label}
        </p>
        {row && <Figures figures={kind.figures(row)} />}
      </Card>
      {kind.own.map((series) => (
        <History key={series.title} {...history} series={series} only={{ [kind.key]: chosen, parameter }} />
      ))}
      {view.kind === "lisa" && <MoranScatter {...props} />}
      {view.kind === "runoff" && <Hydrograph {...props} />}
      {place && view.kind !== "runoff" && (
        <Card title="Neighbours">
          <PlaceList {...props} keys={neighbours} none="It has none." />
        </Card>
      )}
      {details.length > 0 && (
        <Card title="Properties">
          <Table
            rows={details}
            none=""
            columns={[
              { title: "Name", cell: ([name]) => name },
              { title: "Value", kind: "long", cell: ([, value]) => text(value) },
            ]}
          />
        </Card>
      )}
    </>
  );
}
