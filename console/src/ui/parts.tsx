import type { ComponentChildren } from "preact";
import type { Loaded } from "../load";

interface Parent {
  children?: ComponentChildren;
}

export type Tone = "good" | "warn" | "bad" | "plain";

export function Card({
  title,
  note,
  tools,
  children,
}: Parent & { title: string; note?: string; tools?: ComponentChildren }) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <div>
          <h2>{title}</h2>
          {note && <p class="note">{note}</p>}
        </div>
        {tools}
      </header>
      {children}
    </section>
  );
}

export function Badge({ tone, children }: Parent & { tone: Tone }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <section class="card empty">
      <h1>{title}</h1>
      {children}
    </section>
  );
}

export function Failure({ error }: { error?: Error }) {
  return error ? (
    <p class="notice bad" role="alert">
      {error.message}
    </p>
  ) : null;
}

/** Shows data once it is there, and any failure to get or refresh it. */
export function When<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }) {
  return (
    <>
      <Failure error={loaded.error} />
      {loaded.data !== undefined ? children(loaded.data) : !loaded.error && <p class="note waiting">Loading…</p>}
    </>
  );
}

export function Tabs({
  label,
  current,
  tabs,
}: {
  label: string;
  current?: string;
  tabs: { name: string; title?: string; href: string; badge?: ComponentChildren }[];
}) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ name, title, href, badge }) => (
        <a key={name} href={href} aria-current={name === current ? "page" : undefined}>
          {title ?? name}
          {badge}
        </a>
      ))}
    </nav>
  );
}

interface ChoiceProps {
  label: string;
  value: string;
  options: { name: string; title?: string }[];
  onChange: (name: string) => void;
}

export function Choice({ label, value, options, onChange }: ChoiceProps) {
  return (
    <label class="choice">
      <span>{label}</span>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {options.map(({ name, title }) => (
          <option key={name} value={name}>
            {title ?? name}
          </option>
        ))}
      </select>
    </label>
  );
}

export type Figure = [label: string, value: string];

export function Figures({ figures }: { figures: Figure[] }) {
  return (
    <dl class={figures.length > 4 ? "figures grid" : "figures"}>
      {figures.map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
