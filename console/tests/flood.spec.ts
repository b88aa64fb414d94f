import { expect } from "@playwright/test";
import { card, countOf, expectNoOverflow, painted, test } from "./harness";
import type { Weir } from "./server";

const at = (hour: number) => new Date(Date.UTC(2024, 4, 1, hour)).toISOString();
const HEAVY = "#2171b5";
const STORM = [...Array(20).fill(0), 12.7, 12.7, 12.7, 12.7, 12.7, 12.7, 0, 0, "", 0, 0, 0];

/** A storm over the hill, whose water runs through the dry town. The hill's gauge then misses an hour. */
async function startFlood(weir: Weir, shapes: boolean) {
  const square = (name: string, x: number) => ({
    type: "Feature",
    properties: { name },
    geometry: {
      type: "Polygon",
      coordinates: [
        [
          [x, 51],
          [x + 0.1, 51],
          [x + 0.1, 51.1],
          [x, 51.1],
          [x, 51],
        ],
      ],
    },
  });
  weir.write(
    "areas.geojson",
    JSON.stringify({ type: "FeatureCollection", features: [square("hill", 7), square("town", 7.1)] }),
  );
  weir.configure(`
    [streams.rain]
    columns = ["gauge text", "time timestamp", "mm double"]
    key = "gauge"
    time = "time"

    [views.flood]
    kind = "runoff"
    input = "rain"
    value = "mm"
    interval = "1h"
    curve_number = 80
    lag = "2h"
    ${shapes ? 'areas = { file = "areas.geojson", id = "name" }' : ""}
    catchments = [
      { id = "hill", gauge = "hill", area_km2 = 12, drains_to = "town", travel = "2h" },
      { id = "town", gauge = "town", area_km2 = 3, threshold = 15 },
    ]
  `);
  const lines = STORM.map((mm, hour) => `hill,${at(hour)},${mm}\ntown,${at(hour)},0\n`);
  await weir.load("rain", `gauge,time,mm\n${lines.join("")}`);
  await weir.start();
}

test("a storm plays on the map beside the forecast of its time", async ({ page, weir }) => {
  await startFlood(weir, true);
  const town = card(page, "Hydrograph of town");
  await page.goto(`${weir.url}/#/map/flood?time=${at(21)}`);
  await expect(town).toContainText("Threshold, 15Not reached");
  // The forecast's rows are dry, so this is the present.
  await expect(countOf(page, "10 to 25")).toHaveText("1");
  await expect.poll(() => painted(page, HEAVY)).not.toBeNull();

  await page.goto(`${weir.url}/#/map/flood?time=${at(25)}`);
  await expect(town).toContainText(/Peak, m³\/s\d+\.\dOn 2024-05-0\d\d\d:00Threshold, 15Forecast/);
  await expect(town.locator("canvas")).toHaveCount(2);
  const hill = (await painted(page, HEAVY))!;
  await page.mouse.click(hill.x, hill.y);
  await expect(card(page, "Catchment hill")).toContainText("Rain, mm/h12.7");
  await expect(card(page, "Hydrograph of hill")).toContainText("None set");

  await page.getByRole("button", { name: "Play" }).click();
  await expect(card(page, "Hydrograph of hill")).toContainText("Forecast as of 2024-05-02 02:00");
  await expect(countOf(page, "10 to 25")).toHaveText("0");

  await page.goto(`${weir.url}/#/map/flood?time=${at(28)}&colour=flow&key=town`);
  await expect(town).toContainText("Incomplete: ");
  await expect(countOf(page, "No data")).toHaveText("1");
  await expect(countOf(page, "Incomplete")).toHaveText("1");
  await expect(countOf(page, "10 to 30")).toHaveText("1");
  await page.setViewportSize({ width: 390, height: 800 });
  await expect(() => expectNoOverflow(page)).toPass();
});

test("catchments without shapes have hydrographs too", async ({ page, weir }) => {
  await startFlood(weir, false);
  await page.goto(`${weir.url}/#/map/flood?time=${at(28)}`);
  await page.locator(".tiles").getByRole("link", { name: "hill" }).click();
  await expect(card(page, "Hydrograph of hill")).toContainText("No data: ");
  await expect(card(page, "Hydrograph of hill").locator("canvas")).toHaveCount(2);
});

test("the threshold's crossing has its clock time, and is counted from now", async ({ page, weir }) => {
  await startFlood(weir, false);
  const [outlook] = await weir.query(`SELECT hours_to_threshold FROM flood_outlook
    WHERE catchment = 'town' AND time = '${at(25)}'`);
  expect(outlook).toEqual({ hours_to_threshold: 2 });
  const crossingTime = Date.parse(at(27));
  const town = card(page, "Hydrograph of town");

  await page.clock.setFixedTime(crossingTime - 41 * 60_000);
  await page.goto(`${weir.url}/#/map/flood?time=${at(25)}`);
  await expect(town).toContainText("Crossing at 2024-05-01 22:00, in 41 min");
  await page.clock.setFixedTime(crossingTime + 50 * 60_000);
  await expect(town).toContainText("Crossing at 2024-05-01 22:00, 50 min ago");
  await page.goto(`${weir.url}/#/map/flood?time=${at(27)}`);
  await expect(town).toContainText("ReachedOver the threshold at 2024-05-01 22:00, 50 min ago");
});

test("an earlier forecast follows late rain and a reload", async ({ page, weir }) => {
  await startFlood(weir, false);
  const town = card(page, "Hydrograph of town");
  await page.goto(`${weir.url}/#/map/flood?time=${at(21)}`);
  await expect(town).toContainText("Threshold, 15Not reached");
  await weir.send("rain", `gauge,time,mm\nhill,${at(20).replace(":00:00", ":30:00")},90\n`);
  await expect(town).toContainText("Threshold, 15Forecast");
  await weir.reconfigure("threshold = 15", "threshold = 900");
  await expect(town).toContainText("Threshold, 900Not reached");
});
