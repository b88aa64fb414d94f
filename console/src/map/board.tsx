// A view that has rows: its map, timeline and panel.
import type { ComponentChildren } from "preact";
import { useMemo, useState } from "preact/hooks";
import { incidentsOf } from "../api/incidents";
import type { View, ViewMap } from "../api/types";
import { duration, iso } from "../format";
import { useLoad } from "../load";
import type { PageProps } from "../page";
import { go, linkWith } from "../route";
import { Badge, Choice, Failure, Tabs } from "../ui/parts";
import { Canvas } from "./canvas";
import { type Frame, isIncomplete, useEarlier } from "./frames";
import { getKind } from "./kinds";
import { Legend } from "./legend";
import { Detail, Overview } from "./panel";
import { placesOf } from "./places";
import { sceneOf } from "./scene";
import { spanAround, timeIn, useEnd } from "../ui/span";
import { Tiles } from "./tiles";
import { Now, Timeline } from "../ui/timeline";

interface Props extends PageProps {
  view: View;
  tabs: ComponentChildren;
  map?: ViewMap | null;
  latest: { frame: Frame; stale: boolean; pending: boolean; error?: Error };
}

export function Board({ about, route: { params }, view, tabs, map, latest }: Props) {
  const kind = useMemo(() => getKind(view.kind, params.colour), [view.kind, params.colour]);
  const network = view.map === "network";
  const asked = timeIn(params);
  const live = asked === undefined;
  const earlier = useEarlier(view, asked);
  const frame = (!live && earlier.frame) || latest.frame;
  const last = latest.frame.time;
  const first = Math.min(last, view.first_time ? Date.parse(view.first_time) : last);
  const span = spanAround(asked ?? last, first, useEnd(asked, last), view.interval_seconds! * 1000, params.span);

  const parameters = useMemo(
    () => [...new Set(latest.frame.rows.flatMap((row) => row.parameter ?? []))],
    [latest.frame],
  );
  const parameter = parameters.find((each) => each === params.parameter) ?? parameters[0];
  const colouring = kind.colourings.find(({ name }) => name === params.colour) ?? kind.colourings[0];
  const places = useMemo(() => placesOf(map), [map]);
  const incidents = useLoad(
    async (signal) => (view.kind === "anomaly" ? incidentsOf(view.name, signal, [iso(span.from), iso(span.to)]) : null),
    [view.name],
    { version: `${span.from} ${span.to} ${view.revision}` },
  );
  const scene = useMemo(() => {
    const open = (incidents.data ?? []).filter(
      (each) => Date.parse(each.start_time) <= frame.time && (!each.end_time || Date.parse(each.end_time) > frame.time),
    );
    return sceneOf(
      (kind.mapped?.(frame.rows, span.step) ?? frame.rows).filter((row) => row.parameter === parameter),
      kind,
      colouring,
      places,
      network,
      open,
    );
  }, [frame, parameter, colouring, places, incidents.data]);

  const chosen = params.key;
  const [hovered, onHover] = useState<string>();
  const place = places.get(chosen ?? "");
  const neighbours = place?.properties?.neighbours ?? [];
  const drawable = useMemo(() => [...places.values()].some((each) => each.geometry), [places]);
  const hoveredRow = scene.rows.get(hovered ?? "");
  const stale = live && (latest.stale || latest.error !== undefined);
  const incomplete = useMemo(() => isIncomplete(frame.rows), [frame]);
  const panel = { view, kind, scene, span, time: frame.time, rows: frame.rows, parameter, hovered, onHover };

  return (
    <div class="board">
      <div class="bar">
        {tabs}
        {kind.colourings.length > 1 && (
          <Tabs
            label="Colour"
            current={colouring.name}
            tabs={kind.colourings.map(({ name, label }) => ({ name, title: label, href: linkWith({ colour: name }) }))}
          />
        )}
        {parameter && (
          <Choice
            label="Parameter"
            value={parameter}
            options={parameters.map((name) => ({ name }))}
            onChange={(name) => go({ parameter: name })}
          />
        )}
        <Now time={frame.time} live={live} stale={stale}>
          {latest.pending && <Badge tone="warn">Being corrected</Badge>}
        </Now>
      </div>
      <div class={stale ? "stage stale" : "stage"}>
        {map && drawable ? (
          <Canvas
            {...{ map, scene, chosen, hovered, neighbours, onHover }}
            basemap={about.basemap}
            position={params.at}
          />
        ) : (
          <Tiles scene={scene} kind={kind} chosen={chosen} />
        )}
        <div class="notices">
          <Failure error={earlier.error ?? latest.error} />
          {live && latest.stale && (
            <p class="notice warn">
              The feed has stopped. These rows are {duration(Math.max(0, Date.now() - last - span.step) / 1000)} old.
            </p>
          )}
          {incomplete && (
            <p class="notice warn">
              <b>Incomplete.</b> This interval closed before every edge had sent its share.
            </p>
          )}
          {frame.rows.length === 0 && !earlier.error && <p class="notice">There are no rows in this interval.</p>}
          {hovered && (
            <p class="notice">
              <b>{hovered}</b> · {scene.looks.get(hovered)?.label}
              {hoveredRow && ` · ${kind.headline.title} ${kind.headline.text(hoveredRow)}`}
            </p>
          )}
        </div>
        {params.at && (
          <button class="fit" onClick={() => go({ at: undefined })}>
            Show all
          </button>
        )}
        <Legend colouring={colouring} scene={scene} />
      </div>
      <Timeline
        span={span}
        first={first}
        last={last}
        time={asked}
        settled={earlier.settled === asked}
        playing={!live && params.play === "1"}
      />
      <aside key={chosen}>
        {chosen ? <Detail {...panel} chosen={chosen} place={place} neighbours={neighbours} /> : <Overview {...panel} />}
      </aside>
    </div>
  );
}
