import type { ComponentChildren } from "preact";
import { useLayoutEffect } from "preact/hooks";
import { iso, moment } from "../format";
import { adjust, go } from "../route";
import { addIntervals } from "../time";
import { Badge, Choice } from "./parts";
import type { Span } from "./span";

interface Props {
  span: Span;
  first: number;
  last: number;
  /** The time that is asked for, or undefined when live. */
  time?: number;
  /** Whether that time is shown. */
  settled: boolean;
  playing: boolean;
}

const FRAME_MS = 200;

function Button({
  label,
  path,
  onClick,
  disabled,
}: {
  label: string;
  path: string;
  onClick: () => void;
  disabled?: boolean;
}) {
  return (
    <button class="icon" aria-label={label} title={label} onClick={onClick} disabled={disabled}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d={path} />
      </svg>
    </button>
  );
}

export function Timeline({ span, first, last, time, settled, playing }: Props) {
  const now = time ?? last;
  // Stepping past the latest interval goes live.
  const seek = (to: number, play?: string) =>
    adjust(to > last ? { time: undefined, play: undefined } : { time: iso(Math.max(to, first)), play });

  // Playback waits for each frame, so a slow server slows it and skips nothing. A plain effect would end only
  // after the next paint, and until then its timer could undo a pause.
  useLayoutEffect(() => {
    if (!playing || !settled) return;
    const timer = setTimeout(() => seek(addIntervals(now, 1, span.step), "1"), FRAME_MS);
    return () => clearTimeout(timer);
  }, [playing, settled, now]);

  return (
    <div class="timeline">
      <div class="buttons">
        <Button
          label="Earlier"
          path="M3 3h2v10H3zM13 3v10L6 8z"
          disabled={now <= first}
          onClick={() => seek(addIntervals(now, -1, span.step))}
        />
        {playing ? (
          <Button label="Pause" path="M4 3h3v10H4zM9 3h3v10H9z" onClick={() => seek(now)} />
        ) : (
          <Button label="Play" path="M4 2v12l10-6z" onClick={() => seek(time ?? span.from, "1")} />
        )}
        <Button
          label="Later"
          path="M11 3h2v10h-2zM3 3v10l7-5z"
          disabled={time === undefined}
          onClick={() => seek(addIntervals(now, 1, span.step))}
        />
      </div>
      <div class="slider">
        <input
          type="range"
          aria-label="Time"
          aria-valuetext={moment(now)}
          min={0}
          max={Math.round((span.to - span.from) / span.step)}
          value={Math.round((now - span.from) / span.step)}
          onInput={(event) =>
            seek(Math.min(span.to, addIntervals(span.from, event.currentTarget.valueAsNumber, span.step)))
          }
        />
        <span>{moment(span.from)}</span>
        <span>{moment(span.to)}</span>
      </div>
      <Choice label="Span" value={span.name} options={span.options} onChange={(name) => go({ span: name })} />
      <button
        class={time === undefined ? undefined : "primary"}
        disabled={time === undefined}
        onClick={() => go({ time: undefined, play: undefined })}
      >
        Go live
      </button>
    </div>
  );
}

/** Stops at a time, as a step that Back undoes. */
export const goTo = (time: number) => go({ time: iso(time), play: undefined });

/** The time that is shown, and whether it is the present. */
export function Now({
  time,
  live,
  stale,
  children,
}: {
  time: number;
  live: boolean;
  stale: boolean;
  children?: ComponentChildren;
}) {
  return (
    <div class="now" role="status" aria-live="off">
      {children}
      <time dateTime={iso(time)}>{moment(time)}</time>
      <Badge tone={stale ? "warn" : live ? "good" : "plain"}>{stale ? "Stale" : live ? "Live" : "History"}</Badge>
    </div>
  );
}
