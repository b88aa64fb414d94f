// What an operator can do to alerts.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { queryString, request } from "../api/client";
import type { ActionName, Alert } from "../api/types";
import { counted } from "../format";
import { Choice, Failure } from "../ui/parts";
import { isActive, isShelved } from "./state";

interface Action {
  name: ActionName;
  title: string;
  effect: string;
  /** The outcome, given how many alerts were changed. */
  done: (changed: number) => string;
  applies: (alert: Alert) => boolean;
}

/** A shelf is set or lifted even if it has no active alert. */
const affecting = (changed: number) =>
  `This affects ${changed ? counted(changed, "active alert") : "no active alert"}.`;

export const UNSHELVE: Action = {
  name: "unshelve",
  title: "Unshelve",
  effect:
    "Sinks get these alerts again. Any other shelf that covers them makes an exception, or ends if it has no others.",
  done: (changed) => `Unshelved. ${affecting(changed)}`,
  applies: isShelved,
};

const ACTIONS: Action[] = [
  {
    name: "acknowledge",
    title: "Acknowledge",
    effect: "This records that someone has seen it. It stays active until it clears.",
    done: (changed) => (changed ? `Acknowledged ${counted(changed, "alert")}.` : "Nothing was left to acknowledge."),
    applies: (alert: Alert) => !alert.acknowledged_time,
  },
  {
    name: "shelve",
    title: "Shelve",
    effect: "For this long, new alerts of the same rule and key are recorded, but not sent to sinks.",
    done: (changed) => `Shelved. ${affecting(changed)}`,
    applies: (alert: Alert) => !isShelved(alert),
  },
  UNSHELVE,
  {
    name: "clear",
    title: "Clear",
    effect: "This ends it now. If its cause remains, the rule raises a new alert. An incident stays cleared.",
    done: (changed) => (changed ? `Cleared ${counted(changed, "alert")}.` : "Nothing was left to clear."),
    applies: isActive,
  },
];

const SHELVES = [
  { name: "15m", title: "15 minutes" },
  { name: "1h", title: "1 hour" },
  { name: "2h", title: "2 hours" },
  { name: "8h", title: "8 hours" },
  { name: "1d", title: "24 hours" },
  { name: "7d", title: "7 days" },
  { name: "30d", title: "30 days" },
];

/** Matches the alerts that have all the properties given, future ones included. */
interface Matcher {
  group: string | null;
  rule?: string | null;
  key?: string | null;
}

export interface Intent {
  action: Action;
  title: string;
  /** The ids of the alerts that were listed when the button was pressed, or a shelf's matcher. */
  target: string[] | Matcher;
  /** The group of those alerts, which can be shelved as a whole in their place. */
  group?: Matcher;
}

interface ActionsProps extends Pick<Intent, "title" | "group"> {
  alerts: Alert[];
  onChoose: (intent: Intent) => void;
}

/** A button for each action that would change one of `alerts`. It acts on no other alert. */
export function Actions({ alerts, title, group, onChoose }: ActionsProps) {
  const chooseAction = (action: Action) => {
    const ids = alerts.filter(action.applies).map(({ alert }) => alert);
    onChoose({ action, group, target: ids, title: group ? `${counted(ids.length, "alert")} of ${title}` : title });
  };
  return (
    <div class="actions">
      {ACTIONS.filter(({ applies }) => alerts.some(applies)).map((action) => (
        <button key={action.name} onClick={() => chooseAction(action)}>
          {action.title}
          {group && " all"}
        </button>
      ))}
    </div>
  );
}

/** Returns the number of alerts that changed. */
async function postAction(
  name: ActionName,
  target: Intent["target"],
  options: { for: string | null; note: string | null },
): Promise<number> {
  const isList = Array.isArray(target);
  const response = await request(`alerts/${name}${queryString({ ...(isList ? {} : target), ...options })}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(isList ? { alerts: target } : {}),
  });
  const { changed }: { changed: number } = await response.json();
  return changed;
}

/** Asks for a note, and acts. `onClose` gets the outcome in words, unless it was cancelled. */
export function ActionDialog({ intent, onClose }: { intent: Intent; onClose: (outcome?: string) => void }) {
  const { action, title, target, group } = intent;
  const dialog = useRef<HTMLDialogElement>(null);
  const [note, setNote] = useState("");
  const [shelf, setShelf] = useState("2h");
  const [isWholeGroup, setWholeGroup] = useState(false);
  const [state, setState] = useState<{ busy?: boolean; error?: Error }>({});
  useLayoutEffect(() => dialog.current!.showModal(), []);
  const shelving = action.name === "shelve";
  const act = async (event: Event) => {
    event.preventDefault();
    setState({ busy: true });
    try {
      const options = { for: shelving ? shelf : null, note: note.trim() || null };
      const changed = await postAction(action.name, isWholeGroup && group ? group : target, options);
      dialog.current?.close(action.done(changed));
    } catch (error) {
      setState({ error: error as Error });
    }
  };
  return (
    <dialog
      ref={dialog}
      aria-label={action.title}
      onClose={(event) => onClose(event.currentTarget.returnValue || undefined)}
    >
      <form class="stack" onSubmit={act}>
        <h2>
          {action.title} {title}
        </h2>
        <p class="note">{action.effect}</p>
        {shelving && <Choice label="For" value={shelf} options={SHELVES} onChange={setShelf} />}
        {shelving && group && (
          <label>
            <input type="checkbox" checked={isWholeGroup} onChange={() => setWholeGroup(!isWholeGroup)} /> Every key of
            the group, also future ones
          </label>
        )}
        <input
          type="text"
          aria-label="Note"
          placeholder="Note (optional)"
          maxLength={500}
          value={note}
          onInput={(event) => setNote(event.currentTarget.value)}
        />
        <Failure error={state.error} />
        <div class="tools">
          <button class="primary" disabled={state.busy}>
            {action.title}
          </button>
          <button type="button" onClick={() => dialog.current!.close()}>
            Cancel
          </button>
        </div>
      </form>
    </dialog>
  );
}
