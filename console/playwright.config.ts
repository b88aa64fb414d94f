import { defineConfig } from "@playwright/test";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const chromium = (process.env.PATH ?? "")
  .split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
if (!chromium) throw new Error("chromium is not on PATH: apt-get install chromium");

// The limits only end a test that hangs. They leave room for a debug build on a busy machine.
export default defineConfig({
  testDir: "tests",
  projects: [
    { name: "tests", testMatch: "*.spec.ts" },
    { name: "bench", testMatch: "bench.ts", timeout: 600_000 },
  ],
  reporter: "list",
  workers: 2,
  forbidOnly: true,
  timeout: 120_000,
  expect: { timeout: 30_000 },
  // East of UTC, while the servers' zone in tests/server.ts is west of it.
  use: {
    timezoneId: "Pacific/Auckland",
    viewport: { width: 1440, height: 900 },
    actionTimeout: 30_000,
    launchOptions: { executablePath: chromium },
  },
});
