import { useState } from "preact/hooks";
import { sqlResponse } from "../api/client";
import { Failure } from "../ui/parts";

const FORMATS = {
  CSV: "text/csv",
  JSON: "application/json",
  Parquet: "application/vnd.apache.parquet",
  GeoJSON: "application/geo+json",
};

/** Runs the query again, for all its rows. */
export function Download({ query }: { query: string }) {
  const [state, setState] = useState<{ busy?: boolean; error?: Error }>({});
  const save = async (format: string, type: string) => {
    setState({ busy: true });
    try {
      const href = URL.createObjectURL(await (await sqlResponse(query, [], type)).blob());
      Object.assign(document.createElement("a"), { href, download: `weir.${format.toLowerCase()}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      setState({});
    } catch (error) {
      setState({ error: error as Error });
    }
  };
  return (
    <div class="tools">
      <span class="note">Download</span>
      {Object.entries(FORMATS).map(([format, type]) => (
        <button key={format} disabled={state.busy} onClick={() => save(format, type)}>
          {format}
        </button>
      ))}
      <Failure error={state.error} />
    </div>
  );
}
