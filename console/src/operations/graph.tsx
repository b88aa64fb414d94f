import { Badge, type Tone } from "../ui/parts";
import { useWidth } from "../ui/width";

export interface Stage {
  id: string;
  kind: string;
  name: string;
  href: string;
  facts: string;
  inputs: string[];
  /** The leftmost column that it may take. It goes to the right of all its inputs. */
  column: number;
  /** Its id among the components, such as `sources.fleet`. */
  component?: string;
  flowing?: boolean;
  trouble?: { tone: Tone; text: string };
}

type Cell = { column: number; row: number };

const BOX = { widest: 214, narrowest: 168, height: 76 };
const ROW = 96;
const LEAST_GAP = 28;

/** Gives each stage a column and a row, level with an input if that is free. No edge passes behind a box in its row. */
function layOut(stages: Stage[]) {
  const cells = new Map<string, Cell | null>();
  const taken = new Set<string>();
  const place = (stage: Stage): Cell | null | undefined => {
    // Jobs may read each other, so a stage is marked before its inputs are placed.
    if (cells.has(stage.id)) return cells.get(stage.id);
    cells.set(stage.id, null);
    const inputs = stages.filter(({ id }) => stage.inputs.includes(id)).flatMap((each) => place(each) ?? []);
    const column = Math.max(stage.column, ...inputs.map((each) => each.column + 1));
    let row = inputs.length
      ? Math.max(...inputs.map((each) => (each.column < column - 1 ? each.row : 0)), inputs[0]!.row)
      : 0;
    const start = Math.min(column - 1, ...inputs.map((each) => each.column)) + 1;
    const passed = (row: number) => Array.from({ length: column - start + 1 }, (_, index) => `${start + index} ${row}`);
    while (passed(row).some((cell) => taken.has(cell))) row++;
    for (const cell of passed(row)) taken.add(cell);
    cells.set(stage.id, { column, row });
    return { column, row };
  };
  return stages.map((stage) => ({ ...stage, ...place(stage)! }));
}

export function Graph({ stages }: { stages: Stage[] }) {
  const [element, available] = useWidth();
  const placed = layOut(stages);
  const columns = [...new Set(placed.map(({ column }) => column))].sort((a, b) => a - b);
  const share = Math.floor((available + LEAST_GAP) / columns.length) - LEAST_GAP;
  const boxWidth = Math.max(BOX.narrowest, Math.min(BOX.widest, share));
  const pitch = Math.min(
    boxWidth * 2,
    Math.max(boxWidth + LEAST_GAP, (available - boxWidth) / Math.max(1, columns.length - 1)),
  );
  const boxes = placed.map((stage) => ({ ...stage, x: columns.indexOf(stage.column) * pitch, y: stage.row * ROW }));
  const width = Math.floor(Math.max(...boxes.map(({ x }) => x)) + boxWidth);
  const height = Math.max(...boxes.map(({ y }) => y)) + BOX.height;
  const edges = boxes.flatMap((to) =>
    boxes
      .filter(({ id }) => to.inputs.includes(id))
      .map((from) => {
        // It bends in the first gap, and then runs along its target's row.
        const [x, gap, y1, y2] = [from.x + boxWidth, pitch - boxWidth, from.y + BOX.height / 2, to.y + BOX.height / 2];
        const path = `M${x} ${y1}C${x + gap / 2} ${y1} ${x + gap / 2} ${y2} ${x + gap} ${y2}H${to.x}`;
        return (
          <path key={`${from.id} ${to.id}`} data-to={to.id} d={path} class={from.flowing ? "flowing" : undefined} />
        );
      }),
  );
  return (
    <div class="graph" ref={element}>
      <svg width={width} height={height} aria-hidden="true">
        {edges}
      </svg>
      {boxes.map(({ id, kind, name, href, facts, trouble, x, y }) => (
        <a
          key={id}
          href={href}
          class={`box ${trouble?.tone ?? ""}`}
          title={[facts, trouble?.text].filter(Boolean).join("\n")}
          style={{ left: `${x}px`, top: `${y}px`, width: `${boxWidth}px`, height: `${BOX.height}px` }}
        >
          <div>
            <small>{kind}</small>
            {trouble && <Badge tone={trouble.tone}>{trouble.text}</Badge>}
          </div>
          <b>{name}</b>
          <span class="note">{facts}</span>
        </a>
      ))}
    </div>
  );
}
