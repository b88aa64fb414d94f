import { linkWith } from "../route";
import type { Kind } from "./kinds";
import { Swatch } from "./legend";
import type { Scene } from "./scene";

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** In place of a map, for a view whose keys have no positions. */
export function Tiles({ scene, kind, chosen }: { scene: Scene; kind: Kind; chosen?: string }) {
  return (
    <div class="tiles">
      {[...scene.rows]
        .sort(([a], [b]) => byName(a, b))
        .map(([key, row]) => (
          <a key={key} href={linkWith({ key })} aria-current={key === chosen} title={scene.looks.get(key)!.label}>
            <Swatch look={scene.looks.get(key)!} />
            <span>{key}</span>
            <b>{kind.headline.text(row)}</b>
          </a>
        ))}
    </div>
  );
}
