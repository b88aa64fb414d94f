import { token } from "./token";
import type { Row } from "./types";

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const noAnswer = () => new ApiError("The server does not answer.", 0);

/** Null in place of what the token may not read. */
export function unlessRefused<T>(answer: Promise<T>): Promise<T | null> {
  return answer.catch((error: unknown) => {
    if (error instanceof ApiError && error.status >= 400 && error.status < 500) return null;
    throw error;
  });
}

type Parameters = Record<string, string | number | null | undefined>;

/** `?a=b`, without the parameters that have no value. */
export function queryString(parameters: Parameters): string {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text.replaceAll("%3A", ":").replaceAll("%2C", ",")}`;
}

/** The server reports a table that the token may not read as missing. */
const forToken = (message: string) =>
  message.replace(/^Error during planning: table ('\w+') not found/, "There is no table $1 that your token may read");

/** Asks `v1/PATH`, relative to the page, so that the console also works under a proxy's prefix. */
export async function request(path: string, options: RequestInit = {}): Promise<Response> {
  const headers = new Headers(options.headers);
  const secret = token();
  if (secret) headers.set("Authorization", `Bearer ${secret}`);
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch((error: unknown) => {
    throw options.signal?.aborted ? error : noAnswer();
  });
  if (response.ok) return response;
  const body: { error?: string } = await response.json().catch(() => ({}));
  const message = body.error ?? `The server answered with status ${response.status}.`;
  throw new ApiError(secret ? forToken(message) : message, response.status);
}

export async function get<T>(path: string, signal?: AbortSignal, parameters: Parameters = {}): Promise<T> {
  return (await request(path + queryString(parameters), { signal })).json();
}

export function sqlResponse(query: string, parameters: unknown[], accept: string, signal?: AbortSignal) {
  const headers = { Accept: accept, "Content-Type": "application/json" };
  return request("sql", { method: "POST", headers, body: JSON.stringify({ query, parameters }), signal });
}

export async function sql<T = Row>(query: string, parameters: unknown[], signal?: AbortSignal): Promise<T[]> {
  return (await sqlResponse(query, parameters, "application/json", signal)).json();
}

/** A table's or column's name as SQL. Values go in as parameters. */
export function quoted(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** The body as text, piece by piece. Leaving the loop early closes the connection. */
export async function* pieces(response: Response): AsyncGenerator<string> {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let piece = await reader.read(); !piece.done; piece = await reader.read()) yield piece.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}
