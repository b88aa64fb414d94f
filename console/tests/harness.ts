import { test as base, type BrowserContext, expect, type Page } from "@playwright/test";
import { join } from "node:path";
import { Weir } from "./server";

/** With CONSOLE_FROM_DISK set, the console comes from dist/ and not from the binary, under the server's policy. */
export async function preferDisk(context: BrowserContext) {
  if (!process.env.CONSOLE_FROM_DISK) return;
  await context.route(/:\d+\/(console\/[\w.]+)?$/, async (route) => {
    const url = new URL(route.request().url());
    const policy = (await fetch(url.origin)).headers.get("content-security-policy")!;
    const path = join(import.meta.dirname, "../dist", url.pathname.split("/")[2] ?? "index.html");
    await route.fulfill({ path, headers: { "content-security-policy": policy } });
  });
}

/** Each test has a server to set up. It fails on any error in the browser's console but those that it `tolerates`. */
export const test = base.extend<{ weir: Weir; tolerates: RegExp[] }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
  weir: async ({}, use) => {
    const weir = new Weir();
    await use(weir);
    await weir.remove();
  },
  tolerates: [
    async ({ page, weir }, use) => {
      const errors: string[] = [];
      const tolerated: RegExp[] = [];
      page.on(
        "console",
        (message) => message.type() === "error" && errors.push(`${message.text()} ${message.location().url}`),
      );
      page.on("pageerror", (error) => errors.push(error.stack ?? error.message));
      page.on(
        "request",
        (request) =>
          /^http/.test(request.url()) && !request.url().startsWith(weir.url) && errors.push(`asked ${request.url()}`),
      );
      await preferDisk(page.context());
      await use(tolerated);
      await page.close();
      expect(errors.filter((error) => !tolerated.some((pattern) => pattern.test(error)))).toEqual([]);
    },
    { auto: true },
  ],
});

export const MARKUP = "<img src=x onerror=alert(1)>";

export const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

/** The legend's count of the places with a look. */
export const countOf = (page: Page, label: string) =>
  card(page, "Legend")
    .getByRole("listitem")
    .filter({ has: page.getByText(label, { exact: true }) })
    .locator("b");

/** The middle of the map's pixels that have this colour, or null if there are none. */
export function painted(page: Page, colour: string) {
  return page.locator(".leaflet-places-pane canvas").evaluate((canvas: HTMLCanvasElement, colour) => {
    const { data } = canvas.getContext("2d")!.getImageData(0, 0, canvas.width, canvas.height);
    const wanted = parseInt(colour.slice(1), 16);
    let [x, y, found] = [0, 0, 0];
    for (let at = 0; at < data.length; at += 4) {
      if (((data[at]! << 16) | (data[at + 1]! << 8) | data[at + 2]!) !== wanted) continue;
      [x, y, found] = [x + ((at / 4) % canvas.width), y + Math.floor(at / 4 / canvas.width), found + 1];
    }
    const { left, top } = canvas.getBoundingClientRect();
    return found ? { x: left + x / found, y: top + y / found } : null;
  }, colour);
}

export async function expectNoOverflow(page: Page) {
  expect(
    await page.locator("html, main").evaluateAll((all) => all.map((each) => each.scrollWidth - each.clientWidth)),
  ).toEqual([0, 0]);
}

export async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
}
