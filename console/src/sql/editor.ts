// A bundle of its own, which only the SQL page loads.
import { autocompletion, closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { PostgreSQL, sql } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { Compartment } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

const COLOURS = HighlightStyle.define([
  { tag: tags.keyword, color: "#0b62a4", fontWeight: "600" },
  { tag: tags.string, color: "#a8480b" },
  { tag: [tags.number, tags.bool, tags.null], color: "#00795a" },
  { tag: tags.comment, color: "#5b6b7b", fontStyle: "italic" },
]);

export function createEditor(parent: HTMLElement, onRun: () => void) {
  const language = new Compartment();
  const dialect = (schema: Record<string, string[]>) => sql({ dialect: PostgreSQL, schema, upperCaseKeywords: true });
  const view = new EditorView({
    parent,
    extensions: [
      keymap.of([{ key: "Mod-Enter", run: () => (onRun(), true) }, ...defaultKeymap, ...historyKeymap]),
      language.of(dialect({})),
      lineNumbers(),
      history(),
      bracketMatching(),
      closeBrackets(),
      autocompletion(),
      syntaxHighlighting(COLOURS),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Query" }),
    ],
  });
  const text = () => view.state.doc.toString();
  return {
    text,
    setText(insert: string) {
      if (insert !== text()) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert } });
    },
    /** The tables and their columns, for completion. */
    setSchema: (schema: Record<string, string[]>) => view.dispatch({ effects: language.reconfigure(dialect(schema)) }),
    destroy: () => view.destroy(),
  };
}

export type Editor = ReturnType<typeof createEditor>;
