import { duration, figure, moment } from "../format";
import type { Reading } from "./readings";

/** A trace's name and its value at `time`. A reading from another second is labelled with its own time. */
export function Caption({ name, reading, time }: { name: string; reading?: Reading; time: number }) {
  return (
    <figcaption>
      <b>{name}</b> <span>{figure(reading?.isStale ? null : reading?.value)}</span>
      {reading?.isStale ? (
        <small class="stale">
          No reading for {duration(Math.max(0, time - reading.time) / 1000)}. Last: {figure(reading.value)} at{" "}
          {moment(reading.time)}
        </small>
      ) : (
        reading && moment(reading.time) !== moment(time) && <small>at {moment(reading.time)}</small>
      )}
    </figcaption>
  );
}
