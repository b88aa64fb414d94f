import { useEffect, useRef, useState } from "preact/hooks";
import { quoted } from "../api/client";
import type { View } from "../api/types";
import { useLoad } from "../load";
import type { PageProps } from "../page";
import { go } from "../route";
import { Card, Failure, When } from "../ui/parts";
import type { Editor } from "./editor";
import { Results } from "./results";
import { run } from "./run";
import { loadSchema, Tables } from "./tables";

function example(views: View[]): string {
  const traffic = views.find(({ kind }) => kind === "traffic");
  if (!traffic) return views[0] ? `SELECT * FROM ${quoted(views[0].name)} ORDER BY time DESC LIMIT 100` : "SHOW TABLES";
  return `SELECT time_bucket('1 hour', time) AS hour, round(avg(mean_speed), 1) AS speed\nFROM ${quoted(traffic.name)}\nWHERE time > now() - INTERVAL '7 days'\nGROUP BY 1 ORDER BY 1`;
}

export function SqlPage({ views, route: { params } }: PageProps) {
  const query = params.q;
  const [cancelled, setCancelled] = useState<string>();
  const active = query === cancelled ? undefined : query;
  const result = useLoad(async (signal) => (active ? run(active, signal) : null), [active]);
  const schema = useLoad(loadSchema, []);
  const module = useLoad(() => import("./editor.js"), []);
  const element = useRef<HTMLDivElement>(null);
  const [editor, setEditor] = useState<Editor>();

  const submit = useRef(() => {});
  submit.current = () => {
    const q = editor?.text().trim();
    setCancelled(undefined);
    if (q === query) result.reload();
    else if (q) go({ q });
  };
  useEffect(() => {
    const made = module.data?.createEditor(element.current!, () => submit.current());
    made?.setText(query ?? example(views));
    setEditor(made);
    return made?.destroy;
  }, [module.data]);
  useEffect(() => {
    if (query) editor?.setText(query);
  }, [query]);
  useEffect(() => {
    const tables = Object.entries(schema.data ?? {}).map(([table, columns]) => [
      table,
      columns.map(({ name }) => name),
    ]);
    editor?.setSchema(Object.fromEntries(tables));
  }, [editor, schema.data]);

  const running = active !== undefined && result.loading;
  return (
    <div class="sql">
      <div class="stack">
        <section class="card" aria-label="Editor">
          <div class="editor" ref={element} />
          <div class="tools">
            <button class="primary" disabled={!editor} onClick={() => submit.current()}>
              Run
            </button>
            {running && <button onClick={() => setCancelled(query)}>Cancel</button>}
            <span class="note">
              {running ? "Running…" : query && !active ? "Cancelled." : "Ctrl+Enter runs, and Ctrl+Space completes."}
            </span>
          </div>
        </section>
        <Failure error={module.error ?? result.error} />
        {active && result.data && !result.error && (
          <Results key={active} query={active} result={result.data} params={params} />
        )}
      </div>
      <Card title="Tables">
        <When loaded={schema}>{(data) => <Tables schema={data} />}</When>
      </Card>
    </div>
  );
}
