import { quoted, sql } from "../api/client";
import { link } from "../route";

export type Schema = Record<string, { name: string; type: string }[]>;

/** Arrow's names of types, in the words of the configuration. */
const TYPES: [RegExp, string][] = [
  [/Utf8/, "text"],
  [/^Timestamp/, "timestamp"],
  [/^Float/, "double"],
  [/^U?Int/, "bigint"],
  [/^Decimal/, "decimal"],
];

export async function loadSchema(signal: AbortSignal): Promise<Schema> {
  const columns = await sql<Record<"table_name" | "column_name" | "data_type", string>>(
    `SELECT table_name, column_name, data_type FROM information_schema.columns
     WHERE table_schema = 'public' ORDER BY table_name, ordinal_position`,
    [],
    signal,
  );
  const schema: Schema = Object.create(null);
  for (const { table_name, column_name, data_type } of columns) {
    const type = TYPES.find(([pattern]) => pattern.test(data_type))?.[1] ?? data_type.toLowerCase();
    (schema[table_name] ??= []).push({ name: column_name, type });
  }
  return schema;
}

export const previewOf = (table: string) => link("sql", undefined, { q: `SELECT * FROM ${quoted(table)} LIMIT 100` });

export function Tables({ schema }: { schema: Schema }) {
  return (
    <div class="schema">
      {Object.entries(schema).map(([table, columns]) => (
        <details key={table}>
          <summary>
            <a href={previewOf(table)}>{table}</a>
          </summary>
          <ul>
            {columns.map(({ name, type }) => (
              <li key={name}>
                {name} <span class="note">{type}</span>
              </li>
            ))}
          </ul>
        </details>
      ))}
    </div>
  );
}
