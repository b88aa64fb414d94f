import { useEffect, useRef, useState } from "preact/hooks";
import { noAnswer } from "./api/client";

/** A frequent poll fails after this long, so that a server which hangs does not look alive. */
const PATIENCE_MS = 15_000;

export interface Loaded<T> {
  data?: T;
  error?: Error;
  loading: boolean;
  reload: () => void;
}

interface Options {
  /** Milliseconds from one answer to the next request. A hidden tab does not ask. */
  every?: number;
  /** A change of this loads again, and meanwhile the old data stays. */
  refresh?: unknown;
  /** As `refresh`, but a running request completes first, so frequent changes cannot starve a slow one. */
  version?: unknown;
}

/** Loads whenever `subject` changes. Data is never shown for another subject, and outlasts a failed refresh. */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  subject: unknown[],
  { every, refresh, version }: Options = {},
): Loaded<T> {
  const id = JSON.stringify(subject);
  const [round, setRound] = useState(0);
  const [state, setState] = useState<{ id?: string; round?: number; data?: T; error?: Error }>({});
  const latest = useRef({ id, load, version });
  latest.current = { id, load, version };
  const revalidate = useRef(() => {});
  useEffect(() => {
    const control = new AbortController();
    let timer: number | undefined;
    let isRunning = false;
    let requestedVersion = version;
    const later = () => {
      if (every) timer = window.setTimeout(() => (document.hidden ? later() : run()), every);
    };
    const run = async () => {
      // A render with another subject precedes this effect's cleanup.
      if (latest.current.id !== id) return;
      clearTimeout(timer);
      isRunning = true;
      requestedVersion = latest.current.version;
      const deadline = every && every < PATIENCE_MS ? [AbortSignal.timeout(PATIENCE_MS)] : [];
      const outcome = await latest.current.load(AbortSignal.any([control.signal, ...deadline])).then(
        (data) => ({ data }),
        (error: Error) => ({ error: deadline[0]?.aborted ? noAnswer() : error }),
      );
      if (control.signal.aborted) return;
      setState((old) => ({ id, round, data: old.id === id ? old.data : undefined, ...outcome }));
      isRunning = false;
      later();
      revalidate.current();
    };
    revalidate.current = () => {
      if (!isRunning && requestedVersion !== latest.current.version) void run();
    };
    void run();
    return () => {
      control.abort();
      clearTimeout(timer);
    };
  }, [id, round, refresh, every]);
  useEffect(() => revalidate.current(), [version]);
  const { data, error } = state.id === id ? state : ({} as typeof state);
  return { data, error, loading: state.id !== id || state.round !== round, reload: () => setRound((n) => n + 1) };
}
