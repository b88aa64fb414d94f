import { expect } from "@playwright/test";
import { join } from "node:path";
import { card, countOf, painted, test } from "./harness";
import { pathIn } from "./server";
import { NET6, startWater } from "./water";

const NORMAL = "#4393c3";
const TOWN = ["--grid", "6x6", "--sensors", "12"];

test("a burst and a silent sensor stand out", async ({ page, weir }) => {
  const fault = await startWater(weir, "15m", TOWN);
  await page.goto(`${weir.url}/#/map/leaks?time=${fault("burst").after(3)}`);
  await expect(countOf(page, "Alarm")).toHaveText("1");
  await expect(page.getByTitle(/: Affected neighbour$/).first()).toBeVisible();
  await page.getByTitle(/: Alarm$/).click();
  await expect(card(page, "Value against expected").locator("canvas")).toBeVisible();
  await expect(card(page, "Neighbours").getByRole("link").first()).toBeVisible();

  const silent = fault("silent");
  await page.goto(`${weir.url}/#/map/leaks?time=${silent.after(6)}`);
  await expect(page.getByTitle(`${silent.node}: Silent`)).toBeVisible();

  await page.goto(`${weir.url}/#/operations/incidents`);
  await expect(page.getByRole("cell", { name: "Anomaly" }).first()).toBeVisible();
  await page.getByRole("row", { name: "Sensor fault: silent" }).getByRole("link").click();
  await expect(card(page, `Sensor ${silent.node}`)).toBeVisible();
});

test("Net6 is drawn on its own coordinates", async ({ page, weir }) => {
  await startWater(weir, "1h", ["--network", join(pathIn("WEIR_TEST_DATA"), NET6), "--sensors", "20"]);
  await page.goto(weir.url);
  await expect(card(page, "Summary")).toContainText("Sensors20");
  await expect.poll(() => painted(page, NORMAL)).not.toBeNull();
  await expect(page.locator(".leaflet-pipes-pane canvas")).toBeVisible();
});

test("sensors without a network are tiles", async ({ page, weir }) => {
  await startWater(weir, "1h", TOWN, { mapped: false });
  await page.goto(weir.url);
  const tiles = page.locator(".tiles").getByRole("link");
  await expect(tiles).toHaveCount(12);
  await tiles.first().click();
  await expect(card(page, "Value against expected").locator("canvas")).toBeVisible();
});
