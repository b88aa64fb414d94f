import { expect } from "@playwright/test";
import { fixes, hexagons, HOTSPOTS, trafficConfig, writeAreas } from "./city";
import { card, expectNoOverflow, signIn, test as base } from "./harness";
import { Weir } from "./server";

const TOKENS = { DESK: "a-token-for-the-desk", north: "a-token-for-the-north", south: "a-token-for-the-south" };
const AREAS = hexagons(1, 2);
const CITY = trafficConfig("1s");

const test = base.extend<{ startEdge: (name: "north" | "south") => Promise<Weir> }>({
  startEdge: async ({ page, weir }, use) => {
    const edges: Weir[] = [];
    await use(async (name) => {
      const edge = new Weir();
      edges.push(edge);
      writeAreas(edge, AREAS);
      edge.configure(`${CITY}
        [upstream]
        connect = "${weir.url}"
        token = { env = "TOKEN" }
      `);
      await edge.start({ TOKEN: TOKENS[name] });
      return edge;
    });
    // An open page would poll an edge that has been removed.
    await page.close();
    await Promise.all(edges.map((edge) => edge.remove()));
  },
});

test("a hub shows its edges and what it lacks, and an edge its upstream", async ({
  page,
  weir,
  startEdge,
  tolerates,
}) => {
  writeAreas(weir, AREAS);
  weir.configure(`${CITY}${HOTSPOTS}
    [hub]
    edges = ["north", "south"]
    wait = "6s"

    [tokens]
    desk = { secret = { env = "DESK" }, scope = "read" }
    north = { secret = { env = "north" }, scope = "write" }
    south = { secret = { env = "south" }, scope = "write" }
  `);
  await weir.start(TOKENS);
  const north = await startEdge("north");
  const second = () => new Date(1000 * Math.ceil(Date.now() / 1000)).toISOString().replace(".000", "");
  const send = (time: string) =>
    north.send(
      "gps",
      fixes(AREAS, [time], () => [30, 40]),
    );
  const time = second();
  await send(time);

  tolerates.push(/status of 401/);
  await page.goto(`${weir.url}/#/operations`);
  await signIn(page, TOKENS.DESK);
  const flow = card(page, "Data flow");
  const cells = (name: string) => card(page, "Links").getByRole("row", { name }).getByRole("cell");
  await expect(cells("north")).toHaveText(["north", "edge", "Up", /s$/, /ago$/, "0", /B$/, /^20/, /^20/, ""]);
  await expect(cells("south").nth(2)).toHaveText(/Waiting|Lost/);
  await expect(flow.locator("b")).toHaveText(["gps", "traffic", "hotspots", "north", "south"]);
  await expect(flow.locator('path[data-to="gps"]')).toHaveCount(2);
  await expect(flow.locator('path[data-to="traffic"]')).toHaveCount(1);

  const lacking = page.getByText("closed before every edge had sent its share");
  for (const address of ["traffic", `hotspots?time=${time}`]) {
    await page.goto(`${weir.url}/#/map/${address}`);
    await expect(page.getByRole("link", { name: address.split("?")[0], exact: true })).toHaveAttribute("aria-current");
    await expect(lacking).toBeVisible();
  }
  await startEdge("south");
  await expect(lacking).toBeHidden();

  tolerates.push(new RegExp(`^asked ${north.url}/`));
  await page.goto(`${north.url}/#/operations`);
  await expect(cells("upstream").nth(2)).toHaveText("Up");
  await expect(flow.locator('path[data-to="upstream 127.0.0.1"]')).toHaveCount(1);
  await weir.stop();
  await send(second());
  await expect(cells("upstream").last()).not.toBeEmpty();
  await expect(cells("upstream").nth(6)).toHaveText(/^[1-9].*B$/);
  await page.setViewportSize({ width: 360, height: 740 });
  await expectNoOverflow(page);
});
