// One key's rows in a stretch of time, as SQL.
import { quoted, sql } from "../api/client";
import type { Table } from "../api/types";
import { iso } from "../format";

/** Both ends are milliseconds, and are included. */
export interface Range {
  from: number;
  to: number;
}

export interface Slice extends Range {
  table: Table;
  /** Without it, the rows of all keys. */
  key?: string;
}

const BUCKETS = 700;

export const timeOf = (table: Table) => quoted(table.time ?? "time");

export const microsOf = (table: Table) => `CAST(${timeOf(table)} AS BIGINT)`;

export const numberOf = (column: string) => `CAST(${quoted(column)} AS DOUBLE)`;

/** A row's key as text, as alerts write it. As text, a bigint also keeps all its digits. */
export function keyOf({ key, columns }: Table): string {
  const isText = (name: string) => columns.some((each) => each.name === name && /Utf8/.test(each.type));
  const parts = key.map((name) => (isText(name) ? quoted(name) : `CAST(${quoted(name)} AS TEXT)`));
  return parts.length > 1 ? `concat_ws(', ', ${parts.join()})` : (parts[0] ?? "''");
}

/** Divides a slice into about a bucket for each pixel. Their edges hold still as the slice moves on. */
export function bucketOf({ table, from, to }: Slice): string {
  return `${microsOf(table)} / ${Math.ceil((to - from + 1) / BUCKETS) * 1000}`;
}

/**
 * The values of `expressions` over a slice, each row as a list. `rest` follows the slice's conditions, and may go on
 * with `AND`. Its `own` parameters start at `$3`.
 */
export async function select<T extends unknown[]>(
  { table, key, from, to }: Slice,
  expressions: string[],
  rest: string,
  signal: AbortSignal,
  own: string[] = [],
): Promise<T[]> {
  // No column's name starts like this, so SQL cannot take one for the other.
  let prefix = "a";
  while (table.columns.some(({ name }) => name.startsWith(prefix))) prefix += "_";
  const parameters = [iso(from), iso(to + 1), ...own, ...(key === undefined ? [] : [key])];
  const rows = await sql(
    `SELECT ${expressions.map((each, index) => `${each} AS ${prefix}${index}`).join(", ")} FROM ${quoted(table.name)}
     WHERE ${timeOf(table)} >= $1 AND ${timeOf(table)} < $2
     ${key === undefined ? "" : `AND ${keyOf(table)} = $${parameters.length}`} ${rest}`,
    parameters,
    signal,
  );
  return rows.map((row) => expressions.map((_, index) => row[prefix + index] ?? null) as T);
}
