// For canvases, which style sheets do not reach.
export const INK = "#12263a";
export const MUTED = "#5b6b7b";
export const GRID = "#e8edf1";
export const FONT = "11px Inter, system-ui, sans-serif";

/** Okabe and Ito's colours, which colour-blind readers can tell apart. */
export const SERIES = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"] as const;
