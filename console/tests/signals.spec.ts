import { expect } from "@playwright/test";
import { figure } from "../src/format";
import { card, expectNoOverflow, MARKUP, test } from "./harness";
import { at, csv, readings, readout, SIGNAL, startPlant, trace, wave } from "./plant";

test("the console opens on signals, with their clusters and marks, and follows them", async ({ page, weir }) => {
  await startPlant(weir);
  await page.goto(weir.url);
  await expect(page.locator("figcaption b")).toHaveText(["signal.value", "mean", "slope", "distance"]);
  await expect(page).toHaveURL(/#\/signals\?key=growing$/);
  await page.getByLabel("Span", { exact: true }).selectOption("1h");
  await expect(page.getByLabel("Marks").getByRole("listitem")).toHaveText(["Regime change", "Outlier"]);
  await expect(page.getByLabel("Clusters")).toContainText(/Cluster 0.*Outliers.*Training/);

  await page.getByLabel("Up", { exact: true }).selectOption("distance");
  await page.getByRole("checkbox", { name: "slope" }).click();
  await page.getByLabel("sensor").selectOption("steady");
  await page.reload();
  await expect(page.getByRole("img", { name: /^distance against mean/ })).toBeVisible();
  await expect(page.locator("figcaption b")).toHaveText(["signal.value", "mean", "distance"]);
  await expect(page.getByLabel("Marks")).not.toContainText("Regime change");

  await page.getByLabel("Span", { exact: true }).selectOption("1m");
  await weir.send(
    "signal",
    readings(["growing", "steady"], 1200, 1210, (sensor) => (sensor === "steady" ? 7 : 0)),
  );
  await expect(readout(page, "signal.value")).toHaveText("7");
  await expect(card(page, "Alerts in this span")).toContainText("Above its limit");
  await expect(page.getByLabel("Marks")).toContainText("Alert: critical");
  await page.getByLabel("sensor").selectOption("growing");
  await expect(card(page, "Alerts in this span")).toContainText("There are none.");

  await page.setViewportSize({ width: 360, height: 740 });
  await page.reload();
  await expect(trace(page, "mean").locator("canvas")).toBeVisible();
  await expectNoOverflow(page);
});

test("history is scrubbed and played", async ({ page, weir }) => {
  await startPlant(weir);
  await page.goto(`${weir.url}/#/signals/states?key=steady&span=5m&time=${at(615)}`);
  await expect(page.locator(".now")).toContainText("2024-04-30 19:10:15History");
  await expect(readout(page, "signal.value")).toHaveText(figure(wave(615)));
  const points = async () => Number(/(\d+) points/.exec((await page.getByRole("img").getAttribute("aria-label"))!)![1]);
  const before = await points();
  await page.getByRole("slider").fill("200");
  await expect.poll(points).toBeGreaterThan(before + 150);

  const scrubbed = await points();
  await page.getByRole("button", { name: "Play" }).click();
  await expect.poll(points).toBeGreaterThan(scrubbed + 2);
  await page.getByRole("button", { name: "Go live" }).click();
  await expect(page.locator(".now")).toContainText("Stale");
  await expect(readout(page, "signal.value")).toHaveText(figure(wave(1199)));
  // The charts keep the earlier span until their own query is answered.
  await expect(async () => {
    await trace(page, "mean").locator(".u-over").hover();
    expect(await trace(page, "mean").locator(".u-value").first().textContent()).toContain("19:17");
  }).toPass({ timeout: 30_000 });
  await trace(page, "mean").locator(".u-over").click();
  await expect(page).toHaveURL(/time=2024-05-01T00:17/);
});

test("going live at once after pressing play stays live", async ({ page, weir }) => {
  await startPlant(weir);
  await page.goto(`${weir.url}/#/signals/states?key=steady&span=5m`);
  await expect(page.locator(".now")).toContainText("Stale");
  await page.getByRole("button", { name: "Play" }).evaluate(async (play: HTMLElement) => {
    play.click();
    await new Promise((resolve) => setTimeout(resolve));
    document.querySelector<HTMLElement>(".timeline .primary")!.click();
  });
  await expect(page.locator(".now")).toContainText("Stale");
});

test("a long span is reduced on the server, and keeps its spikes", async ({ page, weir }) => {
  weir.configure(SIGNAL);
  const spikes: Record<number, number> = { 12_345: 4.5, 23_456: -77 };
  await weir.load(
    "signal",
    readings(["a"], 0, 40_000, (_, second) => spikes[second] ?? wave(second)),
  );
  await weir.start();
  const answer = page.waitForResponse((response) =>
    /FROM \\"signal\\".*GROUP BY/.test(response.request().postData() ?? ""),
  );
  await page.goto(`${weir.url}/#/signals/features?key=a&span=all`);
  const rows: object[] = await (await answer).json();
  expect(rows.length).toBeLessThan(1000);
  expect(rows.flatMap(Object.values)).toEqual(expect.arrayContaining([4.5, -77]));
  await expect(trace(page, "signal.value").locator("canvas")).toBeVisible();
});

test("a caption has the reading of the shown time, however long the span", async ({ page, weir }) => {
  weir.configure(SIGNAL);
  // A bucket has about 29 rows, and the spike is in the middle of one.
  await weir.load(
    "signal",
    readings(["a"], 0, 20_000, (_, second) => (second === 10_000 ? -500 : second % 1000)),
  );
  await weir.start();
  const caption = trace(page, "signal.value").locator("figcaption");
  for (const second of [12_345, 12_346, 12_360]) {
    await page.goto(`${weir.url}/#/signals/features?key=a&span=all&time=${at(second)}`);
    await expect(caption).toHaveText(`signal.value ${second % 1000}`);
  }

  await test.step("the pointer gives a spike its own time", async () => {
    const plot = trace(page, "signal.value").locator(".u-over");
    const values = trace(page, "signal.value").locator(".u-value");
    const { x, y, width } = (await plot.boundingBox())!;
    const legends = [];
    for (let offset = -4; offset <= 4; offset += 0.5) {
      await page.mouse.move(x + width / 2 + offset, y + 10);
      legends.push(await values.allTextContents());
    }
    expect(legends).toContainEqual(["2024-04-30 21:46:40", "−500"]);
  });

  await test.step("a late row changes it", async () => {
    await page.goto(`${weir.url}/#/signals/features?key=a&span=all&time=${at(12_360.5)}`);
    await expect(readout(page, "mean")).toHaveText("358");
    await weir.send("signal", csv("sensor,time,value", [["a", at(12_360.25), 4]]));
    await expect(readout(page, "signal.value")).toHaveText("4");
    await expect(readout(page, "mean")).toHaveText("299");
  });
});

test("a sensor that has stopped has no present value", async ({ page, weir }) => {
  weir.configure(SIGNAL);
  const minutes = (count: number) => Array.from({ length: count }, (_, minute) => at(60 * minute));
  await weir.load(
    "signal",
    readings(["alive"], 0, 1201, () => 1),
  );
  await weir.load(
    "signal",
    readings(["dead"], 0, 601, () => 2),
  );
  await weir.load(
    "signal",
    csv(
      "sensor,time,value",
      minutes(20).map((time) => ["slow", time, 3]),
    ),
  );
  await weir.start();
  const caption = trace(page, "signal.value").locator("figcaption");
  for (const [parameters, expected] of [
    ["key=alive", "1"],
    ["key=dead", "–No reading for 10 min. Last: 2 at 2024-04-30 19:10"],
    ["key=slow", "3at 2024-04-30 19:19"],
    [`key=dead&time=${at(600)}`, "2"],
    [`key=dead&time=${at(900)}`, "–No reading for 5 min. Last: 2 at 2024-04-30 19:10"],
  ]) {
    await page.goto(`${weir.url}/#/signals/features?span=1h&${parameters}`);
    await expect(caption).toHaveText(`signal.value ${expected}`);
  }
});

test("views without a key, with two, and with a bigint, and a join", async ({ page, weir }) => {
  const view = (name: string, input: string, more = "window = { rows = 2 }") =>
    `[views.${name}]\nkind = "window"\ninput = "${input}"\nselect = ["max(level) AS peak"]\n${more}`;
  weir.configure(`
    [streams.tanks]
    columns = ["site text", "tank bigint", "taken timestamp", "level double"]
    key = ["site", "tank"]
    time = "taken"
    [streams.sea]
    columns = ["time timestamp", "level double"]
    time = "time"
    ${view("by_both", "tanks")}
    ${view("by_tank", "tanks", 'key = "tank"\nwindow = { tumbling = "10s" }')}
    ${view("tide", "sea")}
    [views.beside]
    kind = "join"
    input = ["tanks", "sea"]
    max_age = "1m"
  `);
  // A double cannot tell these two apart.
  const [low, high] = ["9007199254740992", "9007199254740993"];
  const times = Array.from({ length: 60 }, (_, second) => at(second));
  await weir.load(
    "tanks",
    csv(
      "site,tank,taken,level",
      times.flatMap((time) => [
        ["north", low, time, 1],
        ["north", high, time, 2],
      ]),
    ),
  );
  await weir.load(
    "sea",
    csv(
      "time,level",
      times.map((time) => [time, 3]),
    ),
  );
  await weir.start();

  await page.goto(`${weir.url}/#/signals/by_both`);
  await expect(readout(page, "peak")).toHaveText("1");
  await page.getByLabel("site, tank").selectOption(`north, ${high}`);
  await expect(readout(page, "tanks.level")).toHaveText("2");
  await page.getByRole("link", { name: "beside" }).click();
  await expect(readout(page, "tanks_level")).toHaveText("2");
  await expect(readout(page, "sea_level")).toHaveText("3");
  await page.getByRole("link", { name: "by_tank" }).click();
  await page.getByLabel("tank", { exact: true }).selectOption(high);
  await expect(readout(page, "peak")).toHaveText("2");
  await page.getByRole("link", { name: "tide" }).click();
  await expect(readout(page, "peak")).toHaveText("3");

  await page.getByRole("link", { name: "Operations" }).click();
  await expect(card(page, "Data flow").getByRole("link", { name: "beside" })).toContainText("Every row");
  await expect(card(page, "Data flow").locator("path[data-to=beside]")).toHaveCount(2);
  await card(page, "Views").getByRole("link", { name: "tide" }).click();
  await expect(readout(page, "sea.level")).toHaveText("3");
});

test("one of many keys is found, and an empty view says what to do", async ({ page, weir }) => {
  weir.configure(SIGNAL);
  await weir.start();
  await page.goto(weir.url);
  await expect(page.getByRole("heading", { name: "Waiting for data in features" })).toBeVisible();
  const sensors = Array.from({ length: 300 }, (_, index) => `s${index}`);
  await weir.send(
    "signal",
    readings(sensors, 0, 5, (sensor) => Number(sensor.slice(1)) / 100),
  );
  await page.getByLabel("Narrow the keys").fill("S99");
  await page.getByLabel("sensor").selectOption("s99");
  await expect(readout(page, "signal.value")).toHaveText("0.99");
});

test("keys and the names of columns stay text, in the page and in SQL", async ({ page, weir }) => {
  const key = `${MARKUP}'; -- "$1" ?&#%`;
  const column = `${MARKUP} "a", 'b' $1 ?`;
  weir.configure(`${SIGNAL}
    [views.odd]
    kind = "window"
    input = "signal"
    window = { rows = 1 }
    select = ${JSON.stringify([`value * 2 AS "${column.replaceAll('"', '""')}"`, "value + 1 AS a0", "max(value)", 'value > 0 AS "Select"'])}
    [views.odd_states]
    kind = "cluster"
    input = "odd"
    training = 50
  `);
  await weir.load(
    "signal",
    readings([key], 0, 100, (_, second) => (second < 90 ? wave(second) : 2)),
  );
  await weir.start();
  const queries: string[] = [];
  page.on("request", (request) => request.url().endsWith("/v1/sql") && queries.push(request.postDataJSON().query));
  await page.goto(`${weir.url}/#/signals/odd`);
  await expect(page.locator("figcaption")).toHaveText([
    "signal.value 2",
    `${column} 4`,
    "a0 3",
    "max(value) 2",
    "Select 1",
  ]);
  await page.getByRole("checkbox", { name: "a0" }).click();
  await page.reload();
  await expect(readout(page, column)).toHaveText("4");
  await expect(page.getByLabel("sensor")).toHaveValue(key);
  await page.getByRole("link", { name: "odd_states" }).click();
  await expect(page.getByRole("img", { name: `a0 against ${column}` })).toBeVisible();
  await expect(page.locator("img")).toHaveCount(0);
  expect(queries.filter((query) => query.includes("'; --"))).toEqual([]);
});
