import { useLoad } from "../load";
import { HOUR } from "../time";
import type { Span } from "../ui/span";
import type { Range } from "./slice";

/** What is looked at. */
export interface Focus {
  key?: string;
  span: Span;
  time: number;
  live: boolean;
  /** The view's `revision`. */
  revision: number | null;
}

/** The milliseconds between two loads: more for a long span, and for one that is not live. */
export function getPollInterval({ span, live }: Focus): number {
  const length = span.to - span.from;
  return !live || length > 6 * HOUR ? 30_000 : length > HOUR / 4 ? 5000 : 1000;
}

/**
 * Loads something for the span. When live, it does so again and again, less often for a long span. It waits for each
 * answer, so a slow server gets one query at a time.
 */
export function useFollowed<T>(
  focus: Focus,
  load: (range: Range, signal: AbortSignal) => Promise<T>,
  subject: unknown[],
  quickest = 1000,
) {
  const { key, span, live, revision } = focus;
  const range = { from: span.from, to: span.to };
  return useLoad(async (signal) => ({ ...range, found: await load(range, signal) }), [key, span.name, ...subject], {
    every: Math.max(quickest, getPollInterval(focus)),
    refresh: live || span.to,
    version: live || revision,
  });
}
