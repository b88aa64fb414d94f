// The state of the pipeline, with rates from its counters.
import { get, sql, unlessRefused } from "../api/client";
import type { Component, Job, Link, Rule, Sink, Source, SourceState, Stream, ViewState } from "../api/types";

const RATE_OVER_MS = 20_000;

/** Gives the growth per second of named counters, once it has seen one twice. */
export function rateMeter() {
  const seen = new Map<string, { at: number; value: number }[]>();
  return (name: string, value: number): number | undefined => {
    const at = performance.now();
    // A counter that falls has started again.
    const kept = (seen.get(name) ?? []).filter((each) => at - each.at < RATE_OVER_MS && each.value <= value);
    seen.set(name, [...kept, { at, value }]);
    return kept[0] && ((value - kept[0].value) / (at - kept[0].at)) * 1000;
  };
}

export async function loadState(rate: ReturnType<typeof rateMeter>, signal: AbortSignal) {
  // A token may be limited to some tables. It sees the rest.
  const withheld = new Set<string>();
  const allowed = async <T>(what: string, answer: Promise<T[]>) => {
    const list = await unlessRefused(answer);
    if (!list) withheld.add(what);
    return list ?? [];
  };
  const [streams, defined, counters, views, jobs, rules, sinks, components, links] = await Promise.all([
    allowed("streams", get<Stream[]>("streams", signal)),
    allowed("sources", get<Source[]>("sources", signal)),
    allowed("sources", sql<SourceState>("SELECT * FROM weir_sources", [], signal)),
    allowed("the state of views", sql<ViewState>("SELECT * FROM weir_views", [], signal)),
    allowed("jobs", get<Job[]>("jobs", signal)),
    allowed("rules", get<Rule[]>("rules", signal)),
    allowed("sinks", get<Sink[]>("sinks", signal)),
    allowed("components", get<Component[]>("components", signal)),
    allowed("links", sql<Link>("SELECT * FROM weir_links ORDER BY kind DESC, name", [], signal)),
  ]);
  // The counters also have the API and imports, and lack a source that only describes files.
  const unused = defined
    .filter(({ name }) => !counters.some(({ source }) => source === name))
    .map(({ name, stream }): SourceState => ({
      source: name,
      stream,
      stored: 0,
      repeats: 0,
      filtered: 0,
      rejected: 0,
      problem: null,
    }));
  const sources = [...counters, ...unused].map((each) => ({
    ...each,
    rate: rate(`${each.stream}/${each.source}`, each.stored),
  }));
  return {
    sources,
    views,
    jobs,
    rules,
    sinks,
    components,
    links,
    withheld: [...withheld],
    streams: streams.map((each) => ({ ...each, rate: rate(each.name, each.rows) })),
  };
}

export type State = Awaited<ReturnType<typeof loadState>>;
