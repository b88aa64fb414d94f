import { useEffect, useState } from "preact/hooks";
import type { View } from "../api/types";
import { adjust, go } from "../route";
import { Choice, Failure } from "../ui/parts";
import { type Focus, useFollowed } from "./follow";
import { keyOf, select } from "./slice";

const MOST_KEYS = 200;
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Offers the keys that have rows in the span, and chooses the first if none is chosen. */
export function KeyChoice({ view, focus }: { view: View; focus: Focus }) {
  const [wanted, setWanted] = useState("");
  const { data, error, reload } = useFollowed(
    { ...focus, key: undefined },
    async (range, signal) => {
      const rest = `AND strpos(lower(${keyOf(view)}), lower($3)) > 0 GROUP BY 1 ORDER BY 1 LIMIT ${MOST_KEYS}`;
      const rows = await select<[string]>({ ...range, table: view }, [keyOf(view)], rest, signal, [wanted]);
      return { keys: rows.flat().sort(inOrder), many: wanted !== "" || rows.length === MOST_KEYS };
    },
    [],
    15_000,
  );
  const { keys = [], many } = data?.found ?? {};
  useEffect(() => {
    if (focus.key === undefined && keys[0] !== undefined) adjust({ key: keys[0] });
  }, [focus.key, keys[0]]);
  const names = focus.key === undefined || keys.includes(focus.key) ? keys : [focus.key, ...keys];
  return (
    <>
      <Choice
        label={view.key.join(", ")}
        value={focus.key ?? ""}
        options={names.map((name) => ({ name }))}
        onChange={(key) => go({ key })}
      />
      {many && (
        <input
          type="search"
          aria-label="Narrow the keys"
          placeholder="Narrow the keys"
          value={wanted}
          onInput={(event) => {
            setWanted(event.currentTarget.value);
            reload();
          }}
        />
      )}
      <Failure error={error} />
    </>
  );
}
