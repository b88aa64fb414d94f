import type { ComponentChildren } from "preact";
import { get } from "../api/client";
import type { Stream, View } from "../api/types";
import { useLoad } from "../load";
import { NoRows, NoSuchView } from "../map/welcome";
import type { PageProps } from "../page";
import { link } from "../route";
import { Empty, Tabs, When } from "../ui/parts";
import { pageOf, streamsOf } from "../views";
import { Board } from "./board";
import { fittingSpan } from "./span";

function ViewPage(props: PageProps & { view: View; tabs: ComponentChildren }) {
  // The page's own list of views comes too seldom for a live chart.
  const fresh = useLoad((signal) => get<View[]>("views", signal), [], { every: 1000 });
  const view = fresh.data?.find(({ name }) => name === props.view.name) ?? props.view;
  const empty = !view.last_time;
  const setting = useLoad(
    async (signal) => (empty ? null : Promise.all([get<Stream[]>("streams", signal), fittingSpan(view, signal)])),
    [empty],
    { refresh: Boolean(fresh.error) },
  );
  if (setting.data) {
    const [streams, fitting] = setting.data;
    return <Board {...props} {...{ view, streams, fitting }} lost={Boolean(fresh.error)} />;
  }
  return (
    <>
      <div class="bar">{props.tabs}</div>
      <When loaded={setting}>{() => <NoRows view={view} stream={streamsOf(view, props.views)[0]!} />}</When>
    </>
  );
}

export function SignalsPage(page: PageProps) {
  const { subject, params } = page.route;
  const views = page.views.filter((view) => pageOf(view) === "signals");
  if (views.length === 0) {
    return (
      <Empty title="No signals to show">
        <p>
          This page shows views of the kinds <code>window</code>, <code>join</code> and <code>cluster</code>. To see
          some, run <code>weir demo signals</code>.
        </p>
      </Empty>
    );
  }
  const view = subject
    ? views.find(({ name }) => name === subject)
    : (views.find(({ kind }) => kind === "cluster") ?? views[0]);
  if (!view) return <NoSuchView name={subject} page="signals" />;
  // Views of one stream share their time, and their key if it has the same columns.
  const { time, span, key } = params;
  const carried = (other: View) => {
    const streams = streamsOf(other, page.views);
    if (!streamsOf(view, page.views).some((stream) => streams.includes(stream))) return {};
    return { time, span, key: other.key.join() === view.key.join() ? key : undefined };
  };
  const tabs = views.map((other) => ({ name: other.name, href: link("signals", other.name, carried(other)) }));
  return (
    <ViewPage key={view.name} {...page} view={view} tabs={<Tabs label="Views" current={view.name} tabs={tabs} />} />
  );
}
