import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { figure } from "../format";
import { FONT, GRID, INK, MUTED } from "./theme";
import { useWidth } from "./width";

export interface Dot {
  id: string;
  x: number;
  y: number;
  colour: string;
  /** Drawn as a cross, above the others. */
  cross?: boolean;
}

interface Props {
  dots: Dot[];
  xLabel: string;
  yLabel: string;
  height?: number;
  /** The dots that the axes must reach, if those are more than the ones shown. */
  extent?: Dot[];
  /** Groups of dots, each named at its place. A plot that has them has no fitted line. */
  groups?: Dot[];
  /** The ids of dots to ring. */
  ringed?: (string | undefined)[];
  onHover?: (id?: string) => void;
  onPick?: (id: string, index: number) => void;
}

const MARGIN = { left: 52, right: 12, top: 8, bottom: 36 };
const REACH = 14;

/** Maps values to pixels, with a little room at both ends. */
function scale(values: number[], start: number, end: number) {
  const least = values.reduce((a, b) => Math.min(a, b), Infinity);
  const most = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const room = (most - least) * 0.06 || 1;
  const [low, high] = [least - room, most + room];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * ([1, 2, 5].find((each) => (high - low) / (each * power) <= 6) ?? 10);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  return {
    low,
    high,
    ticks,
    start,
    end,
    at: (value: number) => start + ((value - low) / (high - low)) * (end - start),
  };
}

type Scale = ReturnType<typeof scale>;

/** The least-squares line. It gives NaN, which draws nothing, if x does not vary. */
function fit(dots: Dot[]) {
  const mean = (of: (dot: Dot) => number) => dots.reduce((sum, dot) => sum + of(dot), 0) / dots.length;
  const [x, y] = [mean((dot) => dot.x), mean((dot) => dot.y)];
  const slope = mean((dot) => (dot.x - x) * (dot.y - y)) / mean((dot) => (dot.x - x) ** 2);
  return (at: number) => y + slope * (at - x);
}

function draw(pen: CanvasRenderingContext2D, { dots, groups, xLabel, yLabel }: Props, x: Scale, y: Scale) {
  const line = (colour: string, x1: number, y1: number, x2: number, y2: number) => {
    pen.strokeStyle = colour;
    pen.beginPath();
    pen.moveTo(x1, y1);
    pen.lineTo(x2, y2);
    pen.stroke();
  };
  Object.assign(pen, { font: FONT, fillStyle: MUTED, textBaseline: "middle", textAlign: "right" });
  for (const tick of y.ticks) {
    line(tick === 0 ? MUTED : GRID, x.start, y.at(tick), x.end, y.at(tick));
    pen.fillText(figure(tick), x.start - 6, y.at(tick));
  }
  pen.textAlign = "center";
  for (const tick of x.ticks) {
    line(tick === 0 ? MUTED : GRID, x.at(tick), y.start, x.at(tick), y.end);
    pen.fillText(figure(tick), x.at(tick), y.start + 11);
  }
  pen.fillText(xLabel, (x.start + x.end) / 2, y.start + 28);
  pen.rotate(-Math.PI / 2);
  pen.fillText(yLabel, -(y.start + y.end) / 2, 7);
  pen.rotate(Math.PI / 2);

  pen.beginPath();
  pen.rect(x.start, y.end, x.end - x.start, y.start - y.end);
  pen.clip();
  pen.globalAlpha = 0.75;
  for (const dot of dots.filter(({ cross }) => !cross)) {
    pen.fillStyle = dot.colour;
    // Among thousands, small squares look the same and draw much faster.
    if (dots.length > 1500) {
      pen.fillRect(x.at(dot.x) - 1, y.at(dot.y) - 1, 2, 2);
    } else {
      pen.beginPath();
      pen.arc(x.at(dot.x), y.at(dot.y), 3, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  pen.lineWidth = 1.5;
  for (const dot of dots.filter(({ cross }) => cross)) {
    for (const slant of [-3.5, 3.5]) {
      line(dot.colour, x.at(dot.x) - 3.5, y.at(dot.y) - slant, x.at(dot.x) + 3.5, y.at(dot.y) + slant);
    }
  }
  if (!groups) {
    const fitted = fit(dots);
    return line(INK, x.start, y.at(fitted(x.low)), x.end, y.at(fitted(x.high)));
  }
  Object.assign(pen, {
    font: `700 ${FONT}`,
    fillStyle: INK,
    strokeStyle: "white",
    lineWidth: 3,
    lineJoin: "round",
    globalAlpha: 1,
  });
  for (const group of groups) {
    pen.strokeText(group.id, x.at(group.x), y.at(group.y));
    pen.fillText(group.id, x.at(group.x), y.at(group.y));
  }
}

/** A scatter plot with its fitted line or its groups. */
export function Scatter(props: Props) {
  const { dots, extent = dots, xLabel, yLabel, height = 210, ringed = [], onHover, onPick } = props;
  const [element, width] = useWidth();
  const canvas = useRef<HTMLCanvasElement>(null);
  const [near, setNear] = useState<Dot>();
  const [x, y] = useMemo(
    () => [
      scale(
        extent.map((dot) => dot.x),
        MARGIN.left,
        width - MARGIN.right,
      ),
      scale(
        extent.map((dot) => dot.y),
        height - MARGIN.bottom,
        MARGIN.top,
      ),
    ],
    [extent, width, height],
  );

  useEffect(() => {
    Object.assign(canvas.current!, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.current!.getContext("2d")!;
    pen.scale(devicePixelRatio, devicePixelRatio);
    draw(pen, props, x, y);
  }, [dots, x, y, xLabel, yLabel]);

  const nearest = ({ offsetX, offsetY }: MouseEvent) => {
    const distance = (dot: Dot) => Math.hypot(x.at(dot.x) - offsetX, y.at(dot.y) - offsetY);
    return dots.filter((dot) => distance(dot) < REACH).sort((a, b) => distance(a) - distance(b))[0];
  };
  const hover = (dot?: Dot) => {
    setNear(dot);
    onHover?.(dot?.id);
  };
  const pick = (dot?: Dot) => dot && onPick?.(dot.id, dots.indexOf(dot));

  return (
    <div class="scatter" ref={element} style={{ height: `${height}px` }}>
      <canvas
        ref={canvas}
        role="img"
        aria-label={`${yLabel} against ${xLabel}, ${dots.length} points`}
        onMouseMove={(event) => hover(nearest(event))}
        onMouseLeave={() => hover()}
        onClick={(event) => pick(nearest(event))}
      />
      {dots
        .filter(({ id }) => id === near?.id || ringed.includes(id))
        .map((dot) => (
          <i key={dot.id} class="ring" style={{ left: `${x.at(dot.x)}px`, top: `${y.at(dot.y)}px` }} />
        ))}
      {near && (
        <output>
          {near.id}: {figure(near.x)}, {figure(near.y)}
        </output>
      )}
    </div>
  );
}
