import { pieces, request } from "./client";
import type { ViewRow } from "./types";

const RETRY_MS = 2000;

/** Passes on each interval of a view as it closes, until `signal` aborts. EventSource cannot send a token. */
export async function follow(view: string, signal: AbortSignal, onInterval: (rows: ViewRow[]) => void) {
  while (!signal.aborted) {
    try {
      let rest = "";
      for await (const piece of pieces(await request(`views/${view}/events`, { signal }))) {
        const lines = piece.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop()!;
        // An import closes many intervals at once, and only the last would be seen.
        const data = lines.findLast((line) => line.startsWith("data:"));
        if (data) onInterval(JSON.parse(data.slice("data:".length)));
      }
    } catch {
      // The caller's polling reports an outage, and fetches what was missed.
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
