import { expect } from "@playwright/test";
import { readFileSync } from "node:fs";
import { fixes, hexagons, hours, startVillage, trafficConfig, writeAreas } from "./city";
import { card, expectNoOverflow, signIn, test } from "./harness";

test("a query runs, and gives a table, a chart and a file", async ({ page, weir, tolerates }) => {
  await startVillage(weir);
  await page.goto(`${weir.url}/#/sql`);
  const result = card(page, "Result");
  const run = async (query: string) => {
    // `fill` would select behind the editor's back, and the editor may undo that.
    await page.getByRole("textbox", { name: "Query" }).press("Control+a");
    await page.keyboard.press("Delete");
    await page.keyboard.insertText(query);
    await page.keyboard.press("Control+Enter");
  };
  await run("SELECT time, mean_speed FROM traffic ORDER BY time");
  await expect(result.locator("td.number")).toHaveText(["30", "40", "50"]);

  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "CSV" }).click();
  expect(readFileSync(await (await download).path(), "utf8")).toMatch(/^time,mean_speed\r?\n2024-05-01/);

  await page.getByRole("link", { name: "Chart" }).click();
  await page.reload();
  await expect(result.locator("canvas")).toBeVisible();
  await card(page, "Tables").getByRole("link", { name: "gps" }).click();
  await expect(result).toContainText("6 rows");
  await expect(page.getByRole("textbox", { name: "Query" })).toContainText('FROM "gps"');

  await run(String.raw`SELECT 9007199254740993 AS big, '}"{\' AS odd FROM generate_series(1, 30000)`);
  await expect(result).toContainText("The first 10,000 rows");
  await expect(result.getByRole("row").nth(1).getByRole("cell")).toHaveText(["9007199254740993", '}"{\\']);

  tolerates.push(/status of 400/);
  await run("SELECT * FROM nothing");
  await expect(page.getByRole("alert")).toContainText("'nothing' not found");
});

test("correlations are ranked, with the pairs behind each", async ({ page, weir }) => {
  const areas = hexagons(1, 2);
  const times = hours(240);
  const rain = (step: number) => (step * step * 7) % 11;
  writeAreas(weir, areas);
  weir.configure(`${trafficConfig("1h", { vehicles: 1 })}
    [streams.weather]
    columns = ["area text", "time timestamp", "rain double"]
    key = "area"
    time = "time"

    [jobs.wet]
    kind = "correlation"
    x = "SELECT area, time, indicator FROM traffic"
    y = "SELECT area, time, rain FROM weather"

    [jobs.weekly]
    kind = "correlation"
    period = "week"
    x = "SELECT area, time, indicator FROM traffic WHERE time >= $start AND time < $end"
    y = "SELECT area, time, rain FROM weather"
    stations = "VALUES ('0-1', 1.0, 1.0)"
  `);
  await weir.load(
    "gps",
    fixes(areas, times, ({ name }, step) => [50 + (step % 7) - (name === "0-1" ? 3 * rain(step) : 0)]),
  );
  await weir.load(
    "weather",
    `area,time,rain\n${times.flatMap((time, step) => areas.map(({ name }) => `${name},${time},${rain(step)}\n`)).join("")}`,
  );
  await weir.start();
  await page.goto(`${weir.url}/#/correlations/wet`);
  await expect(page.getByRole("heading", { name: "wet has no results yet" })).toBeVisible();
  await page.getByRole("button", { name: "Run now" }).click();
  const ranking = card(page, "Strongest links");
  await expect(ranking.getByRole("link")).toHaveText(["0-1", "0-0"]);
  await expect(ranking.getByRole("row").nth(1)).toContainText(/−0\.9\d to −0\.9\d/);
  await ranking.getByRole("link", { name: "0-0" }).click();
  await expect(card(page, "0-0: indicator against rain").getByRole("img", { name: "240 points" })).toBeVisible();

  await weir.command("job", "run", "weekly", "--from", "2024-04-29", "--to", "2024-05-13");
  await page.getByRole("link", { name: "weekly" }).click();
  await page.getByLabel("Period").selectOption("2024-04-29T05:00:00Z");
  await expect(ranking.getByRole("columnheader", { name: "Station" })).toBeVisible();
  await expect(page.getByRole("img", { name: "125 points" })).toBeVisible();
});

test("operations show the flow, the rejects and the jobs", async ({ page, weir, tolerates }) => {
  await startVillage(weir, {
    sections: `
    [jobs.fixes]
    kind = "sql"
    query = "SELECT count(*) AS n FROM gps"

    [jobs.broken]
    kind = "command"
    command = ["sh", "-c", "echo out of paper >&2; exit 1"]
  `,
  });
  await weir.send(
    "gps",
    "vehicle,time,lat,lon,speed\nbus,2024-05-01T03:00:00Z,north,1,1\nbus,2024-05-01T03:00:00Z,south,1,1\n",
  );
  await page.goto(`${weir.url}/#/operations`);
  const flow = card(page, "Data flow");
  await expect(flow.locator("b")).toContainText(["http", "gps", "traffic"]);
  await flow.getByRole("link", { name: "2 rejected" }).click();
  await expect(card(page, "Reasons in gps").getByRole("cell")).toContainText(["`lat` is not a number", "2"]);
  await card(page, "Reasons in gps").getByRole("link", { name: "not a number" }).click();
  await expect(card(page, "Latest records")).toContainText("north");

  await page.getByRole("link", { name: "Jobs" }).click();
  const runNow = (name: string) =>
    card(page, "Jobs").getByRole("row", { name }).getByRole("button", { name: "Run now" }).click();
  await runNow("fixes");
  await expect(page.getByText("Wrote 1 row")).toBeVisible();
  await expect(card(page, "History").getByRole("row", { name: "fixes" })).toContainText("manual");
  tolerates.push(/status of 422/);
  await runNow("broken");
  await expect(card(page, "History")).toContainText("out of paper");
  await page.getByRole("link", { name: "Pipeline" }).click();
  await expect(flow.getByRole("link", { name: "broken" })).toContainText("out of paper");
});

test("a program's view and a scenario break no page", async ({ page, weir }) => {
  await startVillage(weir, {
    sections: `
    [views.own]
    kind = "exec"
    input = "traffic"
    command = ["cat"]
    columns = ["area text", "mean_speed double"]

    [views.smooth]
    kind = "window"
    input = "own"
    window = { rows = 2 }
    select = ["avg(mean_speed) AS mean"]

    [jobs.slower]
    kind = "scenario"
    view = "own"
    set = { traffic = { reference = 30 } }
  `,
  });
  await page.goto(`${weir.url}/#/operations/jobs`);
  await card(page, "Jobs").getByRole("button", { name: "Run now" }).click();
  await expect(page.getByText("Wrote 3 rows")).toBeVisible();
  await page.getByRole("link", { name: "Pipeline" }).click();
  const flow = card(page, "Data flow");
  await expect(flow.locator("small")).toContainText(["View · exec", "Job · scenario"]);
  await expect(card(page, "Links")).toHaveCount(0);
  await flow.getByRole("link", { name: "View · exec" }).click();
  await expect(card(page, "Result")).toContainText("3 rows");
  for (const [address, shown] of [
    ["map", page.locator(".u-over").first()],
    ["correlations", page.getByText("No correlations yet")],
    ["signals", page.locator(".u-over").first()],
    ["alerts", page.locator("main .card").first()],
    ["operations/incidents", page.getByRole("link", { name: "Incidents", exact: true })],
  ] as const) {
    await page.goto(`${weir.url}/#/${address}`);
    await expect(shown).toBeVisible();
    await expect(page.getByRole("alert")).toHaveCount(0);
  }
});

test("an admin steers components, and other tokens only see what they may", async ({ page, weir, tolerates }) => {
  const tokens = { BOSS: "a-token-for-the-boss", DESK: "a-token-for-the-desk", WALL: "a-token-for-the-wall" };
  await startVillage(weir, {
    sections: `
    [sources.depot]
    stream = "gps"
    listen = "tcp://127.0.0.1:0"
    format = "csv"
    attributes = { county = "north" }

    [tokens]
    boss = { secret = { env = "BOSS" }, scope = "admin" }
    desk = { secret = { env = "DESK" }, scope = "read" }
    wall = { secret = { env = "WALL" }, scope = "read", tables = ["traffic"] }
  `,
    variables: tokens,
  });
  tolerates.push(/status of 40[0134]/);
  await page.goto(`${weir.url}/#/operations`);
  await signIn(page, tokens.BOSS);
  const row = card(page, "Components").getByRole("row", { name: "depot" });
  const box = card(page, "Data flow").getByRole("link", { name: "depot" });
  await expect(row).toContainText("county=north");
  for (const [action, state] of [
    ["Suspend", "Suspended"],
    ["Resume", "Running"],
    ["Stop", "Stopped"],
    ["Start", "Running"],
    ["Suspend", "Suspended"],
  ] as const) {
    await row.getByRole("button", { name: action }).click();
    await expect(row).toContainText(state);
  }
  await expect(box).toContainText("Suspended");
  await expect(card(page, "Components").getByRole("row", { name: "traffic" })).toContainText("Running");

  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, tokens.DESK);
  await expect(row).toContainText("Suspended");
  await expect(row.getByRole("button")).toHaveCount(0);

  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, tokens.WALL);
  await expect(page.getByText("Your token may not read")).toContainText("components");
  await expect(card(page, "Data flow")).toContainText("traffic");
  await expect(card(page, "Components")).toHaveCount(0);
});

test("an empty server says what to do next, and a lost one is reported", async ({ page, weir, tolerates }) => {
  weir.configure("");
  await weir.start();
  await page.goto(weir.url);
  await expect(page.getByText("weir init")).toBeVisible();
  await page.getByRole("link", { name: "Correlations" }).click();
  await expect(page.getByRole("heading", { name: "No correlations yet" })).toBeVisible();
  tolerates.push(/net::ERR_/);
  await weir.stop();
  await expect(page.getByText("What you see may be out of date")).toBeVisible();
});

test("no page is wider than a phone", async ({ page, weir }) => {
  await startVillage(weir);
  await page.setViewportSize({ width: 360, height: 740 });
  for (const [address, last] of [
    ["map", ".u-over"],
    ["sql?q=FROM+traffic", "tbody"],
    ["operations", ".box"],
  ] as const) {
    await page.goto(`${weir.url}/#/${address}`);
    await expect(page.locator(last).first()).toBeVisible();
    await expectNoOverflow(page);
  }
});
