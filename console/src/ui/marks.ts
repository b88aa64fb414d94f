// Events, drawn behind a chart's lines.
import uPlot from "uplot";

export interface Mark {
  /** A dashed line, a tick at the top, or a band that starts with a solid line. */
  look: "line" | "tick" | "band";
  colour: string;
  from: number;
  to?: number;
}

export function drawMarks(chart: uPlot, marks: Mark[]) {
  const { ctx: pen, bbox } = chart;
  const pixel = uPlot.pxRatio;
  const at = (x: number) => Math.round(chart.valToPos(x, "x", true));
  pen.save();
  pen.beginPath();
  pen.rect(bbox.left, 0, bbox.width, bbox.top + bbox.height);
  pen.clip();
  for (const { look, colour, from, to = from } of marks) {
    const x = at(from);
    pen.fillStyle = colour;
    if (look === "tick") pen.fillRect(x, bbox.top - 7 * pixel, Math.max(pixel, at(to) - x), 6 * pixel);
    if (look === "line") {
      for (let y = 0; y < bbox.height; y += 7 * pixel) pen.fillRect(x - pixel, bbox.top + y, 2 * pixel, 4 * pixel);
    }
    if (look === "band") {
      pen.fillRect(x, bbox.top, pixel, bbox.height);
      pen.globalAlpha = 0.07;
      pen.fillRect(x, bbox.top, at(to) - x, bbox.height);
      pen.globalAlpha = 1;
    }
  }
  pen.restore();
}
