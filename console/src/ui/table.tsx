import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";

export interface Column<T> {
  title: string;
  cell: (row: T, index: number) => ComponentChildren;
  kind?: "number" | "long";
}

interface Props<T> {
  rows: T[];
  columns: Column<T>[];
  none: string;
  step?: number;
  chosen?: (row: T) => boolean;
}

/** Shows `step` rows at first, and more when asked. */
export function Table<T>({ rows, columns, none, step = 100, chosen }: Props<T>) {
  const [shown, setShown] = useState(step);
  if (rows.length === 0) return <p class="note">{none}</p>;
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {columns.map(({ title, kind }) => (
              <th key={title} class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, shown).map((row, index) => (
            <tr key={index} class={chosen?.(row) ? "chosen" : undefined}>
              {columns.map(({ title, cell, kind }) => (
                <td key={title} class={kind}>
                  {cell(row, index)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <button class="more" onClick={() => setShown(shown * 3)}>
          Show more ({count(rows.length - shown)} left)
        </button>
      )}
    </div>
  );
}
