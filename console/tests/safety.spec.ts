import { expect } from "@playwright/test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { RAMP } from "../src/map/looks";
import { fixes, hexagons, hours, startVillage, trafficConfig, writeAreas } from "./city";
import { card, MARKUP, painted, signIn, test } from "./harness";
import { pathIn } from "./server";

test("a name that is markup stays text, under a Content-Security-Policy", async ({ page, weir }) => {
  const areas = hexagons(1, 2);
  areas[0]!.name = MARKUP;
  writeAreas(weir, areas);
  weir.configure(`${trafficConfig()}
    [views.odd]
    kind = "anomaly"
    input = "traffic"
    value = "mean_speed"
    training = "24h"
  `);
  // The area falls silent at the end, which gives it a named sign on the map of `odd`.
  await weir.load(
    "gps",
    fixes(areas, hours(40), ({ name }, step) =>
      name !== MARKUP ? [50 + (step % 3), 50] : step < 30 ? [5 + (step % 5), 5] : [],
    ),
  );
  await weir.start();
  await weir.send("gps", `vehicle,time,lat,lon,speed\nbus,${MARKUP},1,1,1\n`);
  const shows = async (selector: string) => {
    await expect(page.locator(selector).first()).toContainText(MARKUP);
    await expect(page.locator("img")).toHaveCount(0);
  };

  const response = await page.goto(`${weir.url}/#/map/traffic?time=${hours(1)}`);
  expect(response!.headers()["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self';/);
  await shows("aside table");
  await expect.poll(() => painted(page, RAMP[0])).not.toBeNull();
  const { x, y } = (await painted(page, RAMP[0]))!;
  await page.mouse.move(x, y);
  await shows(".notices");
  await page.mouse.click(x, y);
  await shows("aside h2");
  await expect(page.locator("aside .u-over")).toBeVisible();

  await page.goto(`${weir.url}/#/map/odd`);
  await shows(".flag");
  await page.goto(`${weir.url}/#/operations/rejects`);
  await shows("td code");
  const query = encodeURIComponent(`SELECT area, count(*) AS "${MARKUP}" FROM traffic GROUP BY 1`);
  await page.goto(`${weir.url}/#/sql?q=${query}`);
  await shows("tbody");
  await page.getByRole("link", { name: "Chart" }).click();
  await shows(".u-legend");
});

test("the HTML in Helsinki's districts stays text", async ({ page, weir }) => {
  weir.write("areas.geojson", readFileSync(join(pathIn("WEIR_TEST_DATA"), "areas/helsinki-osaalueet.geojson"), "utf8"));
  weir.configure(trafficConfig("1h", { id: "Name" }));
  await weir.load(
    "gps",
    fixes([{ name: "", lat: 60.17, lon: 24.94 }], hours(2), () => [10, 10]),
  );
  await weir.start();
  await page.goto(weir.url);
  await card(page, "Slowest areas").getByRole("link").click();
  await expect(card(page, "Properties")).toContainText("<center><table><tr><th");
  await expect(page.locator("center")).toHaveCount(0);
});

test("a base map is loaded from its host, and its credit stays text", async ({ page, weir, tolerates }) => {
  tolerates.push(/^asked https:\/\/tiles\.example\//);
  await page.route("https://tiles.example/**", (route) =>
    route.fulfill({
      contentType: "image/svg+xml",
      body: '<svg xmlns="http://www.w3.org/2000/svg" width="256" height="256"/>',
    }),
  );
  await startVillage(weir, {
    http: `basemap = { url = "https://tiles.example/{z}/{x}/{y}.png", attribution = "${MARKUP}" }`,
  });
  await page.goto(weir.url);
  await expect(page.locator(".leaflet-tile-loaded").first()).toBeAttached();
  await expect(page.getByText(MARKUP)).toBeVisible();
});

test("a token signs in, and sees only its tables", async ({ page, weir, tolerates }) => {
  tolerates.push(/status of 40[0134]/);
  const WALL = "a-token-for-the-wall";
  await startVillage(weir, {
    sections: '[tokens.wall]\nsecret = { env = "WALL" }\nscope = "read"\ntables = ["traffic"]',
    variables: { WALL },
  });
  await page.goto(`${weir.url}/#/map/traffic?key=0-0`);
  await signIn(page, "not-the-right-token");
  await expect(page.getByRole("alert")).toHaveText("The server refused that token.");
  const events = page.waitForResponse(/\/events/);
  await signIn(page, WALL);
  await expect(card(page, "Area 0-0")).toBeVisible();
  expect((await events).status()).toBe(200);
  expect(page.url()).not.toContain(WALL);

  await page.reload();
  await page.getByRole("link", { name: "Operations" }).click();
  await expect(page.getByText("Your token may not read")).toBeVisible();
  await expect(card(page, "Data flow").getByRole("link")).toHaveCount(1);
  await page.getByRole("link", { name: "SQL", exact: true }).click();
  await page.getByRole("textbox").fill("SELECT * FROM gps");
  await page.getByRole("button", { name: /^Run/ }).click();
  await expect(page.getByRole("alert")).toContainText("no table 'gps' that your token may read");
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByLabel("Token")).toBeVisible();
});
