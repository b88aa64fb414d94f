import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";

/** The absolute path that a variable names. */
export function pathIn(variable: "WEIR" | "WEIR_TEST_DATA"): string {
  const path = process.env[variable];
  if (!path) throw new Error(`${variable} is not set: see docs/console.md`);
  return resolve(path);
}

/** West of UTC: 5 hours in summer, and 6 in winter. */
const SERVER_ZONE = "America/Chicago";

/** A real server, in a temporary folder and on a free port of loopback. */
export class Weir {
  url = "";
  readonly folder = mkdtempSync(join(tmpdir(), "weir-console-"));
  private process?: ChildProcess;

  write(name: string, text: string) {
    writeFileSync(join(this.folder, name), text);
  }

  read(name: string): string {
    return readFileSync(join(this.folder, name), "utf8");
  }

  /** `http` has further keys of that section. */
  configure(sections: string, http = "") {
    this.write("weir.toml", `timezone = "${SERVER_ZONE}"\n${sections}\n[http]\nlisten = "127.0.0.1:0"\n${http}`);
  }

  async command(...words: string[]) {
    await promisify(execFile)(pathIn("WEIR"), words, { cwd: this.folder });
  }

  /** Replaces `oldText` in the configuration, and has the running server reload it. */
  async reconfigure(oldText: string, newText: string) {
    this.write("weir.toml", this.read("weir.toml").replace(oldText, newText));
    await this.command("reload");
  }

  async query(query: string): Promise<Record<string, unknown>[]> {
    const response = await fetch(`${this.url}/v1/sql`, {
      method: "POST",
      headers: { Accept: "application/json" },
      body: query,
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  async load(stream: string, csv: string) {
    this.write("rows.csv", csv);
    await this.command("import", stream, "rows.csv");
  }

  async start(variables: Record<string, string> = {}) {
    const env = { ...process.env, RUST_LOG: "info", ...variables };
    const child = spawn(pathIn("WEIR"), ["run"], { cwd: this.folder, env, stdio: ["ignore", "ignore", "pipe"] });
    this.process = child;
    let log = "";
    this.url = await new Promise((found, failed) => {
      child.stderr.on("data", (piece) => {
        const url = /serving (http:\/\/[\d.:]+)\D/.exec((log += piece))?.[1];
        if (url) found(url);
      });
      child.on("error", failed).on("exit", () => failed(new Error(`weir stopped:\n${log}`)));
    });
  }

  async send(stream: string, csv: string, token?: string) {
    const response = await fetch(`${this.url}/v1/streams/${stream}`, {
      method: "POST",
      headers: { "Content-Type": "text/csv", ...(token && { Authorization: `Bearer ${token}` }) },
      body: csv,
    });
    const answer = await response.text();
    if (!response.ok) throw new Error(answer);
  }

  async stop() {
    if (this.process?.kill("SIGKILL")) await once(this.process, "exit");
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
