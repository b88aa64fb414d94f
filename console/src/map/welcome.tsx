// What to do next, when there is nothing to show.
import type { View } from "../api/types";
import { duration } from "../format";
import { link } from "../route";
import { Empty } from "../ui/parts";

export function NoViews({ admin }: { admin: boolean }) {
  if (!admin)
    return (
      <Empty title="No views to show">
        <p>
          This server has no views for this page that your token may read. Ask whoever runs it, or try{" "}
          <a href={link("sql")}>SQL</a>.
        </p>
      </Empty>
    );
  return (
    <Empty title="Nothing to map yet">
      <p>The map shows views: traffic by area, spatial clusters, alarms in a network of sensors, or floods.</p>
      <ol>
        <li>
          Write a configuration from a sample of your data.<pre>weir init readings.csv</pre>
        </li>
        <li>
          Add a <code>[views.NAME]</code> section to it, and apply that.<pre>weir reload</pre>
        </li>
        <li>
          Load some history, or point your devices at a source.<pre>weir import STREAM readings.csv</pre>
        </li>
      </ol>
      <p>
        To look around first, run <code>weir demo</code> or <code>weir demo water</code>.
      </p>
    </Empty>
  );
}

export function NoSuchView({ name, page }: { name?: string; page: string }) {
  return (
    <Empty title={`There is no view ${name}`}>
      <a href={link(page)}>Show the views that there are</a>
    </Empty>
  );
}

export function NoRows({ view, stream }: { view: View; stream: string }) {
  return (
    <Empty title={`Waiting for data in ${view.name}`}>
      <p>
        {view.interval_seconds
          ? `It appears here when the first interval of ${duration(view.interval_seconds)} closes.`
          : "It appears here with its first row."}{" "}
        Send rows to the stream <code>{stream}</code>, or load a file:
      </p>
      <pre>weir import {stream} readings.csv</pre>
      <p>
        If you have sent some, see whether they <a href={link("operations")}>arrived</a> or were{" "}
        <a href={link("operations", "rejects")}>rejected</a>.
      </p>
    </Empty>
  );
}
