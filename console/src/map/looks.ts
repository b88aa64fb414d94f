// How a place can look. Red is low and blue is high throughout, from ColorBrewer's colour-blind-safe schemes.
// Whatever is not a measurement has a pattern or a sign, so that it does not rest on hue.

export interface Look {
  label: string;
  colour: string;
  pattern?: "stripes" | "dots" | "cross";
  /** The pattern's colour, if grey would not show. */
  ink?: string;
  /** Makes a place stand out, with a sign and its name. */
  flag?: "alarm" | "affected" | "fault";
  sign?: string;
  /** The legend's looks that it combines, if it is not one of them. */
  parts?: Look[];
}

export const RAMP = ["#9e1030", "#e0603a", "#fdc47d", "#d6e7f1", "#9cc7e0"] as const;
export const DIVERGING = ["#b2182b", "#f4a582", "#e9e7e1", "#92c5de", "#2166ac"] as const;
export const BLUES = ["#eff3ff", "#c6dbef", "#9ecae1", "#6baed6", "#4292c6", "#2171b5", "#084594"] as const;

export const NO_DATA: Look = { label: "No data", colour: "#ffffff", pattern: "dots" };
export const SPARSE: Look = { label: "Sparse", colour: "#e4e7ea", pattern: "stripes" };
export const unjudged = (label: string): Look => ({ label, colour: "#ece6f5", pattern: "cross" });

const tiles = new Map<Look, HTMLCanvasElement>();

/** A square that repeats to fill a place. */
export function tile(look: Look): HTMLCanvasElement {
  const known = tiles.get(look);
  if (known) return known;
  const canvas = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
  const pen = canvas.getContext("2d")!;
  pen.fillStyle = look.colour;
  pen.fillRect(0, 0, 6, 6);
  pen.fillStyle = look.ink ?? "#8493a1";
  if (look.pattern === "dots") pen.fillRect(2, 2, 1, 1);
  for (let at = 0; at < 6; at++) {
    if (look.pattern === "stripes" || look.pattern === "cross") pen.fillRect(at, 5 - at, 1, 1);
    if (look.pattern === "cross") pen.fillRect(at, at, 1, 1);
  }
  tiles.set(look, canvas);
  return canvas;
}

/** A look as a CSS background. */
export function background(look: Look): string {
  return look.pattern ? `url(${tile(look).toDataURL()})` : look.colour;
}
