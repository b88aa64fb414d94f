// The shelves themselves, which need not have an alert under them.
import { sql, unlessRefused } from "../api/client";
import type { AlertChoice, Note, Shelf } from "../api/types";
import { moment } from "../format";
import { useLoad } from "../load";
import { Card, Failure, When } from "../ui/parts";
import { type Column, Table } from "../ui/table";
import { type Intent, UNSHELVE } from "./actions";
import { formatNoteOrigin } from "./notes";

const SHELVES = `SELECT * FROM weir_shelves WHERE rule IS NULL OR $1 IN ('', rule)
  ORDER BY shelved_until, rule, key, group_name`;

const SHELF_NOTES = "SELECT * FROM weir_shelf_notes WHERE rule IS NULL OR $1 IN ('', rule) ORDER BY time DESC";

type ShelfNote = AlertChoice & Note;

interface Props {
  /** The only rule that is shown, if any. */
  rule?: string;
  /** A change of this loads them again. */
  refresh: unknown;
  /** Absent if the token may not act. */
  onChoose?: (intent: Intent) => void;
}

const selectionOf = ({ rule, key, group_name }: AlertChoice) => ({ rule, key, group: group_name });

function inWords(choice: AlertChoice): string {
  const named = Object.entries(selectionOf(choice)).filter(([, value]) => value !== null);
  return named.map((pair) => pair.join(" ")).join(", ");
}

function Reach({ shelf }: { shelf: Shelf }) {
  const exceptions: AlertChoice[] = JSON.parse(shelf.exceptions ?? "[]");
  return (
    <>
      {inWords(shelf)}
      {exceptions.length > 0 && <div class="note">Except {exceptions.map(inWords).join("; ")}</div>}
    </>
  );
}

/** The notes of actions on shelves, also of those that have ended. */
function ShelfNotes({ rule, refresh }: Props) {
  const load = (signal: AbortSignal) => unlessRefused(sql<ShelfNote>(SHELF_NOTES, [rule ?? ""], signal));
  const { data: notes, error } = useLoad(load, [rule], { every: 5000, refresh });
  const columns: Column<ShelfNote>[] = [
    { title: "Alerts of", kind: "long", cell: inWords },
    { title: "Action", kind: "long", cell: formatNoteOrigin },
    { title: "Note", kind: "long", cell: (row) => row.text },
  ];
  if (!notes?.length) return <Failure error={error} />;
  return (
    <Card title="Notes on shelves">
      <Table rows={notes} columns={columns} none="" step={5} />
    </Card>
  );
}

export function Shelves({ rule, refresh, onChoose }: Props) {
  const load = (signal: AbortSignal) => unlessRefused(sql<Shelf>(SHELVES, [rule ?? ""], signal));
  const shelves = useLoad(load, [rule], { every: 5000, refresh });
  const columns: Column<Shelf>[] = [
    { title: "Alerts of", kind: "long", cell: (row) => <Reach shelf={row} /> },
    { title: "Until", cell: (row) => moment(row.shelved_until) },
    { title: "Note", kind: "long", cell: (row) => row.note },
  ];
  if (onChoose) {
    const choose = (row: Shelf) => onChoose({ action: UNSHELVE, title: inWords(row), target: selectionOf(row) });
    columns.push({
      title: "",
      cell: (row) => (
        <div class="actions" key={inWords(row)}>
          <button onClick={() => choose(row)}>{UNSHELVE.title}</button>
        </div>
      ),
    });
  }
  return (
    <div class="shelves stack">
      <Card title="Shelves">
        <When loaded={shelves}>
          {(rows) => (
            <Table
              rows={rows ?? []}
              columns={columns}
              none={rows ? "Nothing is shelved." : "Your token may not read weir_shelves."}
              step={10}
            />
          )}
        </When>
      </Card>
      <ShelfNotes rule={rule} refresh={refresh} />
    </div>
  );
}
