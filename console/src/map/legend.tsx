import { count } from "../format";
import type { Colouring } from "./colourings";
import { background, type Look } from "./looks";
import type { Scene } from "./scene";

export function Swatch({ look }: { look: Look }) {
  return (
    <i
      class={look.flag ? `swatch sign ${look.flag}` : "swatch"}
      style={{ background: background(look) }}
      aria-hidden="true"
    >
      {look.sign}
    </i>
  );
}

/** Every look, and how many places have it now. */
export function Legend({ colouring, scene }: { colouring: Colouring; scene: Scene }) {
  const counts = new Map<Look, number>();
  for (const look of scene.looks.values()) {
    for (const part of look.parts ?? [look]) counts.set(part, (counts.get(part) ?? 0) + 1);
  }
  return (
    <section class="legend" aria-label="Legend">
      <h3>{colouring.title}</h3>
      <ul>
        {colouring.looks.map((look) => (
          <li key={look.label}>
            <Swatch look={look} />
            <span>{look.label}</span> <b>{count(counts.get(look) ?? 0)}</b>
          </li>
        ))}
      </ul>
    </section>
  );
}
