import { pieces, sqlResponse } from "../api/client";
import type { Row } from "../api/types";

export interface Result {
  rows: Row[];
  /** Whether there were more rows than are held. */ cut: boolean;
  seconds: number;
}

const MOST_ROWS = 10_000;
const MOST_CHARACTERS = 32 << 20;

/** Keeps the digits of an integer that a double cannot hold, where the browser gives them. */
function exact(_: string, value: unknown, context?: { source?: string }) {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "")
    ? context!.source
    : value;
}

/** Runs a query as it is written, and hangs up after as many rows as a page can hold. */
export async function run(query: string, signal: AbortSignal): Promise<Result> {
  const start = performance.now();
  const result = (json: string, cut: boolean) => ({
    rows: JSON.parse(json, exact),
    cut,
    seconds: (performance.now() - start) / 1000,
  });
  let json = "";
  let [rows, end, depth, inString, escaped] = [0, 0, 0, false, false];
  for await (const piece of pieces(await sqlResponse(query, [], "application/json", signal))) {
    const offset = json.length;
    json += piece;
    for (let at = 0; at < piece.length; at++) {
      const char = piece[at];
      if (escaped) escaped = false;
      else if (char === '"') inString = !inString;
      else if (inString) escaped = char === "\\";
      else if (char === "}" && --depth === 0) [rows, end] = [rows + 1, offset + at + 1];
      else if (char === "{" && depth++ === 0 && (rows === MOST_ROWS || end > MOST_CHARACTERS))
        return result(`${json.slice(0, end)}]`, true);
    }
  }
  return result(json, false);
}
