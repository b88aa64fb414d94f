import type { View } from "../api/types";
import { type Span, spanAround, SPANS } from "../ui/span";
import { keyOf, select } from "./slice";

const ENOUGH_ROWS = 300;
const STEPS = 300;

export const endsOf = (view: View) => ({ first: Date.parse(view.first_time!), last: Date.parse(view.last_time!) });

/** The name of the shortest span in which some key has enough rows to look at. */
export async function fittingSpan(view: View, signal: AbortSignal): Promise<string> {
  const { first, last } = endsOf(view);
  for (const { name, length } of SPANS.slice(0, -1)) {
    const slice = { table: view, from: last - length, to: last };
    const [most] = await select<[number]>(
      slice,
      ["count(*)"],
      `GROUP BY ${keyOf(view)} ORDER BY 1 DESC LIMIT 1`,
      signal,
    );
    if ((most?.[0] ?? 0) >= ENOUGH_ROWS || (last - length <= first && length >= 300_000)) return name;
  }
  return "all";
}

/** Rows come at any time, so the slider's step is a share of the span. */
export function spanOf(view: View, time: number, end: number, name: string): Span {
  const span = spanAround(time, endsOf(view).first, end, 1, name);
  return { ...span, step: Math.ceil((span.to - span.from + 1) / STEPS) };
}
