import type { ComponentChildren } from "preact";
import type { View } from "../api/types";
import type { PageProps } from "../page";
import { link } from "../route";
import { Failure, Tabs } from "../ui/parts";
import { pageOf, streamsOf } from "../views";
import { Board } from "./board";
import { useLatest } from "./frames";
import { usePlaces } from "./places";
import { NoRows, NoSuchView, NoViews } from "./welcome";

function ViewPage({ view, tabs, ...page }: PageProps & { view: View; tabs: ComponentChildren }) {
  const latest = useLatest(view);
  const map = usePlaces(view, latest.frame);
  if (latest.frame && (map.data !== undefined || map.error)) {
    return (
      <Board
        {...page}
        view={view}
        tabs={tabs}
        map={map.data}
        latest={{ ...latest, frame: latest.frame, error: latest.error ?? map.error }}
      />
    );
  }
  return (
    <>
      <div class="bar">{tabs}</div>
      <Failure error={latest.error} />
      {latest.ready && !latest.frame && <NoRows view={view} stream={streamsOf(view, page.views)[0]!} />}
    </>
  );
}

export function MapPage(page: PageProps) {
  const { subject, params } = page.route;
  const views = page.views.filter((view) => pageOf(view) === "map");
  if (views.length === 0) return <NoViews admin={page.about.admin} />;
  const view = subject ? views.find(({ name }) => name === subject) : (views.find(({ map }) => map) ?? views[0]);
  if (!view) return <NoSuchView name={subject} page="map" />;
  // Views of one stream share their time, and a view shares its places with the one that it reads.
  const { time, span, key, at, colour } = params;
  const carried = (other: View) => {
    if (streamsOf(other, page.views)[0] !== streamsOf(view, page.views)[0]) return {};
    const shared = { time, span, colour: other.kind === view.kind ? colour : undefined };
    return other === view || other.input === view.name || view.input === other.name ? { ...shared, key, at } : shared;
  };
  const tabs = views.map((other) => ({ name: other.name, href: link("map", other.name, carried(other)) }));
  return (
    <ViewPage key={view.name} {...page} view={view} tabs={<Tabs label="Views" current={view.name} tabs={tabs} />} />
  );
}
