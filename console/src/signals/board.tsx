// A view that has rows: its charts, clusters, alerts and timeline.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Stream, View } from "../api/types";
import { age } from "../format";
import type { PageProps } from "../page";
import { When } from "../ui/parts";
import { SPANS, timeIn, useEnd } from "../ui/span";
import { Now, Timeline } from "../ui/timeline";
import { Charts } from "./charts";
import { Clusters } from "./clusters";
import { loadAlerts, SpanAlerts } from "./events";
import { type Focus, useFollowed } from "./follow";
import { KeyChoice } from "./keys";
import { endsOf, spanOf } from "./span";
import { tracesOf } from "./traces";

interface Props extends PageProps {
  view: View;
  streams: Stream[];
  /** The span's name, unless the address has one. */
  fitting: string;
  /** The server does not answer. */
  lost: boolean;
  tabs: ComponentChildren;
}

interface PanelsProps extends Props {
  focus: Focus;
  onSettle: (time?: number) => void;
}

function Panels({ view, views, streams, focus, onSettle, route: { params } }: PanelsProps) {
  const alerts = useFollowed(focus, (range, signal) => loadAlerts(view, views, focus.key, range, signal), [], 5000);
  const traces = tracesOf(view, [...views, ...streams]);
  return (
    <div class={view.kind === "cluster" ? "panels paired" : "panels"}>
      <Charts {...traces} {...{ view, focus, onSettle }} alerts={alerts.data?.found} show={params.show} />
      <div class="stack">
        {view.kind === "cluster" && <Clusters view={view} focus={focus} params={params} />}
        <When loaded={alerts}>{({ found }) => <SpanAlerts alerts={found} />}</When>
      </div>
    </div>
  );
}

export function Board(props: Props) {
  const { view, fitting, lost, tabs } = props;
  const { params } = props.route;
  const { first, last } = endsOf(view);
  const asked = timeIn(params);
  const live = asked === undefined;
  const time = Math.max(first, Math.min(asked ?? last, last));
  const name = SPANS.find((each) => each.name === params.span)?.name ?? fitting;
  const span = spanOf(view, time, useEnd(asked, last), name);
  const keyed = view.key.length > 0;
  const focus = { key: keyed ? params.key : undefined, span, time, live, revision: view.revision };
  const [settledTime, setSettledTime] = useState<number>();
  const hasPanels = !keyed || focus.key !== undefined;
  return (
    <div class="signals">
      <div class="bar">
        {tabs}
        {keyed && <KeyChoice view={view} focus={focus} />}
        <Now time={live ? time : (settledTime ?? time)} live={live} stale={live && (view.stale || lost)} />
      </div>
      {live && view.stale && (
        <p class="notice warn">The feed has stopped. The last row is {age(view.last_time!)} old.</p>
      )}
      {!hasPanels ? (
        <p class="note waiting">Looking for a key with rows in this span…</p>
      ) : (
        <Panels {...props} focus={focus} onSettle={setSettledTime} />
      )}
      <Timeline
        {...{ span, first, last }}
        time={live ? undefined : time}
        settled={!hasPanels || settledTime === time}
        playing={!live && params.play === "1"}
      />
    </div>
  );
}
