// The server's zone is America/Chicago, and the browser's is Pacific/Auckland.
import { expect, type Page } from "@playwright/test";
import { moment } from "../src/format";
import { DAY, HOUR, toInstant } from "../src/time";
import { getTimeTicks } from "../src/ui/ticks";
import { fixes, hexagons, startVillage, trafficConfig, writeAreas } from "./city";
import { card, test } from "./harness";

/** Collects the texts that the page draws on canvases, which are the charts' axis labels. */
async function recordCanvasTexts(page: Page): Promise<string[]> {
  const texts: string[] = [];
  await page.exposeFunction("recordText", (text: string) => texts.push(text));
  await page.addInitScript(`{
    const { fillText } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
      recordText(text);
      fillText.call(this, text, ...rest);
    };
  }`);
  return texts;
}

test("a SQL chart draws dates and zoneless times as written, and instants in the configured zone", async ({
  page,
  weir,
}) => {
  await startVillage(weir);
  const texts = await recordCanvasTexts(page);
  // Auckland's clocks go back on 7 April 2024, and Chicago's skip 02:30 on 10 March.
  for (const { type, values, legend, label } of [
    { type: "DATE", values: ["2024-01-04", "2024-01-05", "2024-01-06"], legend: "2024-01-05", label: "6 Jan" },
    { type: "DATE", values: ["2024-04-05", "2024-04-07", "2024-04-09"], legend: "2024-04-07", label: "9 Apr" },
    {
      type: "TIMESTAMP",
      values: ["2024-03-10 01:30:00", "2024-03-10 02:30:00", "2024-03-10 03:30:00"],
      legend: "2024-03-10 02:30",
      label: "02:30",
    },
    {
      type: "TIMESTAMPTZ",
      values: ["2024-01-05T01:00:00Z", "2024-01-05T02:00:00Z", "2024-01-05T03:00:00Z"],
      legend: "2024-01-04 20:00",
      label: "20:00",
    },
  ]) {
    const rows = values.map((value, index) => `(${type} '${value}', ${index})`);
    const query = `SELECT * FROM (VALUES ${rows.join()}) AS points (x, y)`;
    texts.length = 0;
    await page.goto(`${weir.url}/#/sql?show=chart&q=${encodeURIComponent(query)}`);
    await expect.poll(() => texts).toContain(label);
    if (type === "DATE") expect(texts.filter((text) => String(text).includes(":"))).toEqual([]);
    await page.locator(".u-over").hover();
    await expect(page.locator(".u-value")).toHaveText([legend, "1"]);
  }
});

test("a time without an offset in the address is in the configured zone", async ({ page, weir }) => {
  await startVillage(weir);
  await page.goto(`${weir.url}/#/map/traffic?key=0-0&time=2024-04-30T20:00`);
  await expect(page.locator("time")).toHaveAttribute("datetime", "2024-05-01T01:00:00Z");
  await expect(card(page, "Area 0-0")).toContainText("km/h40.0");
});

test("daily intervals keep their dates across a clock change", async ({ page, weir }) => {
  const areas = hexagons(1, 1);
  const noons = [8, 9, 10, 11, 12].map((day) => new Date(Date.UTC(2024, 2, day, 18)).toISOString());
  writeAreas(weir, areas);
  weir.configure(trafficConfig("1d"));
  await weir.load(
    "gps",
    fixes(areas, noons, (_, index) => [10 + index, 10 + index]),
  );
  await weir.start();
  await page.goto(`${weir.url}/#/map/traffic?key=0-0`);
  await expect(page.locator(".slider span")).toHaveText(["2024-03-08 00:00", "2024-03-12 00:00"]);
  const chart = card(page, "Speed against its reference, km/h");
  const plot = chart.locator(".u-over");
  await plot.hover({ position: { x: (await plot.boundingBox())!.width - 2, y: 10 } });
  await expect(chart.locator(".u-value")).toContainText(["2024-03-12 00:00", "14"]);
  await page.getByRole("slider").fill("3");
  await expect(page).toHaveURL(/time=2024-03-11T05:00:00Z/);
  await page.getByRole("button", { name: "Earlier" }).click();
  await expect(page).toHaveURL(/time=2024-03-10T06:00:00Z/);
});

test("ticks are round local times across clock changes", () => {
  const zone = "America/Chicago";
  const formatTicks = (min: string, max: string, increment: number) =>
    getTimeTicks(Date.parse(min), Date.parse(max), increment, zone).map((tick) => moment(tick, zone));
  expect(formatTicks("2024-03-09T12:00Z", "2024-03-11T12:00Z", DAY)).toEqual(["2024-03-10 00:00", "2024-03-11 00:00"]);
  expect(formatTicks("2024-11-03T05:30Z", "2024-11-03T08:30Z", HOUR)).toEqual([
    "2024-11-03 01:00",
    "2024-11-03 01:00",
    "2024-11-03 02:00",
  ]);
  expect(formatTicks("2024-01-15T00:00Z", "2024-07-15T00:00Z", 90 * DAY)).toEqual([
    "2024-04-01 00:00",
    "2024-07-01 00:00",
  ]);
  expect(toInstant(Date.parse("2024-11-03T01:30Z"), zone)).toBe(Date.parse("2024-11-03T06:30Z"));
  expect(toInstant(Date.parse("2024-03-10T02:30Z"), zone)).toBe(Date.parse("2024-03-10T08:30Z"));
});
