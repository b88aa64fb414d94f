// A frame is a view's rows of one interval: the latest as it closes, or any earlier one.
import { useEffect, useRef, useState } from "preact/hooks";
import { get } from "../api/client";
import { follow } from "../api/events";
import type { View, ViewAnswer, ViewRow } from "../api/types";
import { iso } from "../format";
import { useLoad } from "../load";

export interface Frame {
  time: number;
  rows: ViewRow[];
}

const POLL_MS = 3000;

const frameOf = (rows: ViewRow[], time: number): Frame => ({ time: rows[0] ? Date.parse(rows[0].time) : time, rows });

/** Whether a hub has closed these rows without one of its edges. They are corrected when that returns. */
export const isIncomplete = (rows: ViewRow[]) => rows.some(({ layer }) => layer === "incomplete");

function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const update = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", update);
    return () => document.removeEventListener("visibilitychange", update);
  }, []);
  return visible;
}

/** The latest frame. Events bring it at once, and polling tells of a stopped feed and of corrections. */
export function useLatest(view: View) {
  const path = `views/${view.name}`;
  const [frame, setFrame] = useState<Frame>();
  const held = useRef<{ time: string | null; revision?: number | null; incomplete: boolean } | null>(null);
  const hold = (time: string | null, rows: ViewRow[], revision = held.current?.revision) => {
    held.current = { time, revision, incomplete: isIncomplete(rows) };
    setFrame(time ? frameOf(rows, Date.parse(time)) : undefined);
  };

  const status = useLoad(
    async (signal) => {
      const before = held.current;
      const whole = before?.revision !== view.revision;
      let answer = await get<ViewAnswer>(path, signal, { limit: whole ? null : 1 });
      const missed =
        !whole && (answer.time !== held.current?.time || isIncomplete(answer.rows) !== held.current.incomplete);
      if (missed) answer = await get<ViewAnswer>(path, signal);
      // An event may have brought a later frame meanwhile.
      if ((whole || missed) && held.current === before) hold(answer.time, answer.rows, view.revision);
      return { stale: answer.stale, pending: answer.pending };
    },
    [path],
    { every: POLL_MS, version: view.revision },
  );

  // A browser has only six connections to a server, so hidden tabs must not hold them.
  const visible = useVisible();
  useEffect(() => {
    if (!visible) return;
    const control = new AbortController();
    void follow(view.name, control.signal, (rows) => {
      const time = rows[0]?.time;
      if (time && !(Date.parse(time) < Date.parse(held.current?.time ?? ""))) hold(time, rows);
    });
    return () => control.abort();
  }, [path, visible]);

  return {
    frame,
    stale: status.data?.stale ?? false,
    pending: status.data?.pending ?? false,
    ready: status.data !== undefined,
    error: status.error,
  };
}

/** The interval that starts nearest to `time`, since whole days differ in length. An error gives an empty frame. */
async function loadFrame(view: View, time: number, signal: AbortSignal): Promise<EarlierFrame> {
  const half = view.interval_seconds! * 500;
  const range = { from: iso(time - half), to: iso(time + half) };
  return get<ViewAnswer>(`views/${view.name}`, signal, range).then(
    ({ rows }) => ({ frame: frameOf(rows, time), settled: time }),
    (error: Error) => ({ frame: frameOf([], time), error }),
  );
}

interface EarlierFrame {
  frame?: Frame;
  /** The time that was last requested and answered. */
  settled?: number;
  error?: Error;
}

/**
 * The frame at `time`, or the previous one until that has loaded. It is loaded again when the view's `revision`
 * changes. One request runs at a time, so a dragged slider skips the times that it has passed.
 */
export function useEarlier(view: View, time: number | undefined): EarlierFrame {
  const { data, reload } = useLoad<EarlierFrame>(
    async (signal) => (time === undefined ? {} : loadFrame(view, time, signal)),
    [view.name, time === undefined],
    { version: `${time} ${view.revision}` },
  );
  useEffect(() => {
    const timer = data?.error && setTimeout(reload, POLL_MS);
    return () => clearTimeout(timer);
  }, [data]);
  return data ?? {};
}
