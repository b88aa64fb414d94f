import type { Row } from "../api/types";
import { text } from "../format";
import { parseTime, type TimeType } from "../time";
import type { Plot } from "../ui/chart";

const MOST_LINES = 6;

export const isNumeric = (rows: Row[], column: string) =>
  rows.some((row) => row[column] != null) &&
  rows.every((row) => row[column] == null || typeof row[column] === "number");

/** The type that all values of `column` share, if they are dates or times. */
function getTimeType(rows: Row[], column: string): TimeType | undefined {
  const types = new Set(rows.map((row) => parseTime(text(row[column]))?.type));
  return types.size === 1 ? [...types][0] : undefined;
}

/** The other numeric columns against `x`: lines over times or numbers, and otherwise bars. */
export function plotOf(all: Row[], x: string): Plot | undefined {
  const columns = Object.keys(all[0] ?? {})
    .filter((column) => column !== x && isNumeric(all, column))
    .slice(0, MOST_LINES);
  const rows = all.filter((row) => row[x] != null);
  if (columns.length === 0 || rows.length === 0) return;
  const lines = () => columns.map((label) => ({ label, values: rows.map((row) => row[label] as number | null) }));
  const type = getTimeType(rows, x);
  const kind = isNumeric(rows, x) ? "number" : type ? "time" : "category";
  if (kind === "category") return { x: { kind, label: x, values: rows.map((row) => text(row[x])) }, lines: lines() };
  const position = (row: Row) => (kind === "time" ? parseTime(text(row[x]))!.value : Number(row[x]));
  rows.sort((a, b) => position(a) - position(b));
  const values = [...new Set(rows.map(position))];
  if (values.length === rows.length) return { x: { kind, type, label: x, values }, lines: lines() };
  // Several rows share a place, so each value of a text column gets a line of the first numbers.
  const by = Object.keys(rows[0]!).find((column) => column !== x && !isNumeric(rows, column));
  const labels = [...new Set(rows.map((row) => text(row[by ?? x])))];
  const cells = new Map(
    rows.map((row) => [`${position(row)} ${text(row[by ?? x])}`, row[columns[0]!] as number | null]),
  );
  if (labels.length > MOST_LINES || cells.size < rows.length) return;
  const line = (label: string) => ({ label, values: values.map((at) => cells.get(`${at} ${label}`) ?? null) });
  return { x: { kind, type, label: x, values }, lines: labels.map(line) };
}
