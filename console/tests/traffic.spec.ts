import { expect } from "@playwright/test";
import { setTimeout as sleep } from "node:timers/promises";
import { RAMP } from "../src/map/looks";
import { type Area, fixes, hexagons, HOTSPOTS, hour, hours, startVillage, trafficConfig, writeAreas } from "./city";
import { card, countOf, painted, test } from "./harness";

const JAM = RAMP[0];

test("a jam appears without a reload, and a stopped feed is stale", async ({ page, weir }) => {
  const areas = hexagons(3, 3);
  writeAreas(weir, areas);
  weir.configure(trafficConfig("1s"));
  await weir.start();
  await page.goto(weir.url);
  await expect(page.getByRole("heading", { name: "Waiting for data in traffic" })).toBeVisible();

  const speeds: Record<string, number[]> = { "0-0": [], "0-1": [50] };
  let feeding = true;
  const feed = (async () => {
    for (; feeding; await sleep(250))
      await weir.send(
        "gps",
        fixes(areas, [new Date().toISOString()], ({ name }) => speeds[name] ?? [50, 50]),
      );
  })();
  try {
    await expect(countOf(page, "0.9 or more")).toHaveText("7");
    await expect(countOf(page, "Sparse")).toHaveText("1");
    await expect(countOf(page, "No data")).toHaveText("1");
    await expect(page.getByText("Live", { exact: true })).toBeVisible();
    expect(await painted(page, JAM)).toBeNull();

    // With polling held up, only the event stream can bring the jam.
    let release = () => {};
    const released = new Promise<void>((resolve) => (release = resolve));
    await page.route(/\/v1\/views\/traffic(\?|$)/, (route) => released.then(() => route.continue()));
    speeds["1-1"] = [8, 8];
    await expect(countOf(page, "Under 0.4")).toHaveText("1");
    await expect.poll(() => painted(page, JAM)).not.toBeNull();
    release();
  } finally {
    feeding = false;
    await feed;
  }
  await expect(page.getByText("Stale", { exact: true })).toBeVisible();
  await expect(page.getByText("The feed has stopped")).toBeVisible();
  await page.getByRole("link", { name: "Operations" }).click();
  await expect(page.getByRole("row", { name: /^traffic .*Stale/ })).toBeVisible();
});

test("history, places and clusters each have an address", async ({ page, weir }) => {
  const areas = hexagons(9, 9);
  const middle = areas[40]!;
  const speed = (area: Area, step: number) => {
    const distance = Math.hypot(area.lat - middle.lat, area.lon - middle.lon);
    return step !== 2 || distance > 0.008 ? 46 + (areas.indexOf(area) % 7) : area === middle ? 5 : 21;
  };
  writeAreas(weir, areas);
  weir.configure(`${trafficConfig("1h", { vehicles: 1 })}${HOTSPOTS}`);
  await weir.load(
    "gps",
    fixes(areas, hours(5), (area, step) => [speed(area, step)]),
  );
  await weir.start();
  await page.goto(weir.url);
  const clock = page.locator("time");
  await expect(clock).toHaveText("2024-04-30 23:00");

  await test.step("the slider goes back to the jam", async () => {
    await page.getByRole("slider", { name: "Time" }).fill("2");
    await expect(countOf(page, "Under 0.4")).toHaveText("1");
    await expect(page).toHaveURL(new RegExp(`time=${hour(2)}`));
  });

  await test.step("a click shows an area, also after a reload", async () => {
    await expect.poll(() => painted(page, JAM)).not.toBeNull();
    const { x, y } = (await painted(page, JAM))!;
    await page.mouse.click(x, y);
    await expect(page).toHaveURL(/key=4-4/);
    await page.getByRole("button", { name: "Zoom in" }).click();
    await expect(page).toHaveURL(/at=/);
    await page.reload();
    await expect(card(page, "Area 4-4")).toContainText("0.10");
    await expect(card(page, "Neighbours").getByRole("link")).toHaveCount(6);
    const chart = card(page, "Speed against its reference, km/h");
    await chart.locator(".u-over").hover();
    await expect(chart.locator(".u-value")).toHaveText(["2024-04-30 21:00", "5", "50", "50"]);
    await page.getByRole("button", { name: "Show all" }).click();
  });

  await test.step("the clusters keep the time and place, and their scatter plot is linked", async () => {
    await page.getByRole("link", { name: "hotspots" }).click();
    await expect(card(page, "Place 4-4")).toContainText("Low among low");
    const plot = card(page, "Moran scatter plot");
    const ring = (await plot.locator(".ring").boundingBox())!;
    const canvas = (await plot.getByRole("img").boundingBox())!;
    await page.getByRole("link", { name: "Close" }).click();
    await expect(card(page, "Global Moran's I over time").locator("canvas")).toBeVisible();
    const position = { x: ring.x + ring.width / 2 - canvas.x, y: ring.y + ring.height / 2 - canvas.y };
    await plot.getByRole("img").hover({ position });
    await expect(page.locator(".notices")).toContainText("4-4 · Low among low");
    await plot.getByRole("img").click({ position });
    await expect(card(page, "Place 4-4")).toBeVisible();
    await page.goBack();
    await expect(card(page, "Summary")).toBeVisible();
  });

  await test.step("playback runs to the present", async () => {
    await page.getByRole("button", { name: "Play" }).click();
    await expect(clock).toHaveText("2024-04-30 23:00");
    await expect(page.getByRole("button", { name: "Go live" })).toBeDisabled();
  });
});

test("a daily jam leads the map, and the comparison with the usual speed is one click away", async ({ page, weir }) => {
  const areas = hexagons(1, 4);
  writeAreas(weir, areas);
  weir.configure(trafficConfig().replace("reference = 50", "free_flow = 50"));
  // `0-0` is always jammed, `0-1` slows down in the last hour, `0-2` is sparse, and `0-3` has no history.
  const getSpeeds = ({ name }: Area, step: number): number[] => {
    if (step < 23) return { "0-0": [10, 10], "0-1": [50, 50] }[name] ?? [];
    return { "0-0": [10, 10], "0-1": [35, 35], "0-2": [1] }[name] ?? [50, 50];
  };
  const getRanking = (title: string) => card(page, title).locator("td:not(:nth-child(2))");
  await weir.load("gps", fixes(areas, hours(24), getSpeeds));
  await weir.start();
  await page.goto(weir.url);
  await expect(card(page, "Legend")).toContainText("Speed over free flow");
  await expect(getRanking("Slowest areas")).toHaveText(["0-0", "0.20", "0-1", "0.70", "0-3", "1.00"]);
  await expect(card(page, "Summary")).toContainText("Slow areas2");
  await expect(countOf(page, "Sparse")).toHaveText("1");
  await expect.poll(() => painted(page, JAM)).not.toBeNull();

  await page.getByRole("link", { name: "Against usual" }).click();
  await expect(page).toHaveURL(/colour=indicator/);
  await page.reload();
  await expect(getRanking("Slowest against usual")).toHaveText(["0-1", "0.70", "0-0", "1.00"]);
  await expect(card(page, "Summary")).toContainText("Slow areas1");
  await expect(countOf(page, "Under 0.4")).toHaveText("0");
  await expect(countOf(page, "No reference")).toHaveText("1");
});

test("an area without a free-flow speed is not judged", async ({ page, weir }) => {
  const areas = hexagons(1, 1);
  writeAreas(weir, areas);
  weir.configure(trafficConfig().replace("reference = 50", ""));
  await weir.load(
    "gps",
    fixes(areas, hours(2), () => [10, 10]),
  );
  await weir.start();
  await page.goto(weir.url);
  await expect(countOf(page, "No free-flow speed")).toHaveText("1");
  await expect(card(page, "Summary")).toContainText("Slow areas–");
  await expect(card(page, "Slowest areas")).toContainText("Nothing was judged");
});

test("an earlier map follows a correction and a reload", async ({ page, weir }) => {
  await startVillage(weir);
  await page.goto(`${weir.url}/#/map/traffic?time=${hour(1)}&key=0-0&colour=indicator`);
  const area = card(page, "Area 0-0");
  const chart = card(page, "Speed against its reference, km/h");
  const expectChartValues = (expected: string[]) =>
    expect(async () => {
      await chart.locator(".u-over").hover();
      expect((await chart.locator(".u-value").allTextContents()).slice(1, 3)).toEqual(expected);
    }).toPass({ timeout: 30_000 });
  await expect(area).toContainText("Indicator0.80");
  await expectChartValues(["40", "50"]);

  const lateFixes = fixes(hexagons(1, 1), [hour(1)], () => [10, 10]).replaceAll("v0-", "late-");
  await weir.send("gps", lateFixes);
  await expect(area).toContainText("Indicator0.50");
  await expect(countOf(page, "0.4 to 0.6")).toHaveText("1");
  await expectChartValues(["25", "50"]);

  await weir.reconfigure("reference = 50", "reference = 100");
  await expect(area).toContainText("Indicator0.25");
  await expectChartValues(["25", "100"]);
});

test("a view of several values has a map for each", async ({ page, weir }) => {
  const areas = hexagons(3, 3);
  writeAreas(weir, areas);
  weir.configure(trafficConfig() + HOTSPOTS.replace('"indicator"', '["indicator", "mean_speed"]'));
  await weir.load(
    "gps",
    fixes(areas, hours(3), (area) => [20 + areas.indexOf(area), 20 + areas.indexOf(area)]),
  );
  await weir.start();
  await page.goto(`${weir.url}/#/map/hotspots?key=0-0`);
  await expect(card(page, "Place 0-0").locator("dd").first()).toHaveText("0.4");
  await page.getByLabel("Parameter").selectOption("mean_speed");
  await expect(card(page, "Place 0-0").locator("dd").first()).toHaveText("20");
  await page.locator(".u-over").hover();
  await expect(page.locator(".u-value").nth(1)).toHaveText("20");

  // Leaving in the middle of a zoom must raise no error.
  await page.getByRole("button", { name: "Zoom in" }).click();
  await page.getByRole("link", { name: "Operations" }).click();
  await expect(card(page, "Data flow")).toContainText("0 rows/s");
});
