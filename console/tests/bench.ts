// Times the first map, and stepping through time, on large maps. It prints figures and judges none.
import type { Browser, Page } from "@playwright/test";
import { join } from "node:path";
import { fixes, hexagons, hours, trafficConfig, writeAreas } from "./city";
import { preferDisk, test } from "./harness";
import { pathIn } from "./server";
import { NET6, startWater } from "./water";

const OPENINGS = 5;
const STEPS = 23;

/** Runs in the page before it loads. It marks the end of the first frame in which the map has its places. */
function markFirstMap() {
  const look = () => {
    if (!document.querySelector(".leaflet-places-pane canvas")) requestAnimationFrame(look);
    else requestAnimationFrame(() => setTimeout(() => performance.mark("map")));
  };
  look();
}

/** Runs in the page. It steps back as fast as intervals come, then zooms, and notes the gaps between frames. */
async function exercise(count: number) {
  const [steps, stepping, zooming]: [number[], number[], number[]] = [[], [], []];
  const frame = async (gaps: number[]) => {
    const before = performance.now();
    await new Promise(requestAnimationFrame);
    gaps.push(performance.now() - before);
  };
  const press = (label: string) => document.querySelector<HTMLElement>(`[aria-label="${label}"]`)!.click();
  const shown = () => document.querySelector("time")!.dateTime;
  while (steps.length < count) {
    const [start, time] = [performance.now(), shown()];
    press("Earlier");
    while (shown() === time) await frame(stepping);
    await frame(stepping);
    steps.push(performance.now() - start);
  }
  for (const label of ["Zoom in", "Zoom in", "Zoom out", "Zoom out"]) {
    press(label);
    for (const start = performance.now(); performance.now() - start < 500;) await frame(zooming);
  }
  return { "a step": steps, "a frame, stepping": stepping, "a frame, zooming": zooming };
}

function spread(values: number[]): string {
  const at = (share: number) => values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1]!.toFixed(0);
  return `median ${at(0.5)} ms, 95% ${at(0.95)} ms, longest ${at(1)} ms`;
}

async function measure(browser: Browser, url: string) {
  const firsts: number[] = [];
  let page: Page | undefined;
  while (firsts.length < OPENINGS) {
    // Each opening has an empty cache.
    await page?.context().close();
    page = await (await browser.newContext()).newPage();
    await preferDisk(page.context());
    await page.addInitScript(markFirstMap);
    await page.goto(url);
    firsts.push(
      await (await page.waitForFunction(() => performance.getEntriesByName("map")[0]?.startTime ?? 0)).jsonValue(),
    );
    await page.locator(".u-over").waitFor();
  }
  const figures = { "first map": firsts, ...(await page!.evaluate(exercise, STEPS)) };
  await page!.screenshot({ path: test.info().outputPath("map.png") });
  await page!.context().close();
  console.log(test.info().title);
  for (const [name, values] of Object.entries(figures)) console.log(`  ${name}: ${spread(values)}`);
}

test("5,000 areas, most of which change colour at each step", async ({ browser, weir }) => {
  const areas = hexagons(80, 63).slice(0, 5000);
  writeAreas(weir, areas);
  weir.configure(trafficConfig("1h", { vehicles: 1 }));
  await weir.load(
    "gps",
    fixes(areas, hours(STEPS + 1), ({ lat, lon }, step) => [
      32 + 22 * Math.sin(90 * lat + step) * Math.cos(70 * lon - step),
    ]),
  );
  await weir.start();
  await measure(browser, weir.url);
});

test("Net6, with 3,323 sensors coloured by residual", async ({ browser, weir }) => {
  await startWater(weir, "1h", ["--network", join(pathIn("WEIR_TEST_DATA"), NET6), "--sensors", "3323"]);
  await measure(browser, `${weir.url}/#/map?colour=residual`);
});
