// The notes of an alert, and the text of a note's origin.
import type { Alert, Note } from "../api/types";
import { moment } from "../format";

const PAST_TENSES = { acknowledge: "Acknowledged", shelve: "Shelved", unshelve: "Unshelved", clear: "Cleared" };

/** Such as `Shelved by night, 2026-05-04 08:05`. */
export function formatNoteOrigin({ action, operator, time }: Note): string {
  return action ? `${PAST_TENSES[action]}${operator ? ` by ${operator}` : ""}, ${moment(time)}` : "Note";
}

/** An alert that was stored before the column `notes` existed has only the text of one note. */
function parseNotes({ notes, note }: Alert): Note[] {
  if (notes) return JSON.parse(notes);
  return note ? [{ time: null, action: null, operator: null, text: note }] : [];
}

export function Notes({ alert }: { alert: Alert }) {
  return (
    <>
      {parseNotes(alert).map((note, index) => (
        <div class="note" key={index}>
          {formatNoteOrigin(note)}: <q>{note.text}</q>
        </div>
      ))}
    </>
  );
}
