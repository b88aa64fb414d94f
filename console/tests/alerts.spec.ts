import { expect, type Locator, type Page } from "@playwright/test";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { card, expectNoOverflow, MARKUP, signIn, test } from "./harness";
import { at, csv, readings, readout, SIGNAL, startPlant, wave } from "./plant";

const BOTH = ["growing", "steady"];

async function act(page: Page, within: Locator, button: string, { note = "", shelf = "", isWholeGroup = false } = {}) {
  await within.getByRole("button", { name: button, exact: true }).click();
  const dialog = page.getByRole("dialog");
  if (shelf) await dialog.getByLabel("For").selectOption(shelf);
  if (isWholeGroup) await dialog.getByLabel("Every key of the group").check();
  await dialog.getByLabel("Note").fill(note);
  await dialog.getByLabel("Note").press("Enter");
  await expect(dialog).toHaveCount(0);
}

test("alerts are grouped, acknowledged, shelved and cleared", async ({ page, weir }) => {
  await startPlant(weir, '[rules.warm]\ninput = "features"\nwhen = "value > 4"\ngroup = "\'boiler\'"');
  await page.goto(`${weir.url}/#/alerts`);
  await expect(page.getByRole("heading", { name: "No alerts" })).toBeVisible();
  await weir.send(
    "signal",
    readings(BOTH, 1200, 1205, () => 7),
  );
  const tab = page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name: "Alerts" });
  await expect(tab).toHaveText("Alerts4");
  await expect(page.getByRole("heading", { level: 2 })).toHaveText(["too_high", "boiler"]);

  const [high, boiler] = [card(page, "too_high"), card(page, "boiler")];
  const [steady, growing] = [high.getByRole("row", { name: "steady" }), high.getByRole("row", { name: "growing" })];
  await act(page, steady, "Acknowledge", { note: "Valve checked" });
  await expect(steady).toContainText(/Valve checked.*Acknowledged/);
  await expect(growing).toContainText("unacknowledged");

  await act(page, boiler, "Shelve all", { shelf: "8h", isWholeGroup: true });
  await expect(page.getByRole("status")).toHaveText("Shelved. This affects 2 active alerts.");
  await page.getByRole("link", { name: "Shelved" }).click();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText(["Shelves", "boiler"]);
  await act(page, boiler.getByRole("row", { name: "steady" }), "Unshelve");
  await expect(boiler.getByText("Shelved until")).toHaveCount(1);
  await expect(card(page, "Shelves")).toContainText(/group boiler.*Except rule warm, key steady/);
  await act(page, card(page, "Shelves"), "Unshelve");
  await expect(boiler).toHaveCount(0);

  await page.getByRole("link", { name: "Active and recent" }).click();
  await act(page, high, "Clear all");
  await expect(high).toContainText("0 active, 2 cleared");
  await expect(tab).toHaveText("Alerts2");
  await page.setViewportSize({ width: 360, height: 740 });
  await expectNoOverflow(page);
  await steady.getByRole("link").click();
  await expect(page).toHaveURL(/#\/signals\/features\?key=steady&time=2024-05-01T00:20:00Z/);
  await expect(readout(page, "signal.value")).toHaveText("7");
});

test("a bulk action changes only the alerts that its tab lists", async ({ page, weir }) => {
  weir.configure(SIGNAL);
  await weir.start();
  const sendValue = (keys: string[], second: number, value: number) =>
    weir.send(
      "signal",
      readings(keys, second, second + 1, () => value),
    );
  const getKeys = async (condition: string) =>
    (await weir.query(`SELECT key FROM alerts WHERE ${condition} ORDER BY 1`)).map(({ key }) => key);
  const showTab = (name: string) => page.getByLabel("Show").getByRole("link", { name, exact: true }).click();
  await sendValue(["cleared", "shelved", "visible"], 0, 7);
  await sendValue(["cleared"], 1, 0);
  await page.goto(`${weir.url}/#/alerts`);
  const group = card(page, "too_high");
  await expect(group).toContainText("2 active, 1 cleared");
  await act(page, group.getByRole("row").filter({ has: page.getByRole("link", { name: "shelved" }) }), "Shelve");

  await showTab("Shelved");
  await expect(group).toContainText("1 active, 0 cleared");
  await act(page, group, "Acknowledge all");
  expect(await getKeys("acknowledged_time IS NOT NULL")).toEqual(["shelved"]);
  await act(page, group, "Clear all");
  expect(await getKeys("state = 'active'")).toEqual(["visible"]);

  await showTab("Active");
  await act(page, group, "Acknowledge all");
  expect(await getKeys("acknowledged_time IS NULL")).toEqual(["cleared"]);

  await test.step("an alert that is raised behind the dialog is left alone", async () => {
    await group.getByRole("button", { name: "Shelve all" }).click();
    await expect(page.getByRole("dialog")).toContainText("Shelve 1 alert of the group too_high");
    await sendValue(["unseen"], 2, 7);
    await expect(page.getByText("2 active, 0 cleared")).toBeAttached();
    await page.getByLabel("Note").press("Enter");
    await expect(page.getByRole("dialog")).toHaveCount(0);
    expect(await getKeys("state = 'active' AND shelved_until IS NULL")).toEqual(["unseen"]);
  });

  await showTab("Shelved");
  await act(page, group, "Unshelve all");
  expect(await weir.query("SELECT key FROM weir_shelves")).toEqual([{ key: "shelved" }]);
});

test("every note is shown with its action and time, also after a restart", async ({ page, weir }) => {
  weir.configure(SIGNAL);
  await weir.start();
  await weir.send(
    "signal",
    readings(["pump"], 0, 1, () => 7),
  );
  await page.goto(`${weir.url}/#/alerts`);
  const row = page.getByRole("row", { name: "pump" });
  for (const action of ["Acknowledge", "Shelve", "Unshelve"]) await act(page, row, action, { note: `${action} note` });
  await act(page, row, "Clear");
  await weir.command("alert", "shelve", "--key", "fan", "--for", "1h", "--note", "New bearing");
  await weir.command("alert", "unshelve", "--key", "fan", "--note", "Postponed");

  await page.goto("about:blank");
  await weir.stop();
  await weir.start();
  await page.goto(`${weir.url}/#/alerts`);
  await expect(row.locator("summary .note")).toHaveText([
    /^Acknowledged, 20\d\d-.*: Acknowledge note$/,
    /^Shelved, 20\d\d-.*: Shelve note$/,
    /^Unshelved, 20\d\d-.*: Unshelve note$/,
    /^Cleared, 20\d\d-.*: cleared by hand$/,
  ]);
  await page.getByRole("link", { name: "Shelved" }).click();
  await expect(card(page, "Notes on shelves")).toContainText(/key fanUnshelved.*Postponedkey fanShelved.*New bearing/);
});

test("a shelf without an active alert is listed, and can be lifted", async ({ page, weir }) => {
  await startPlant(weir, "");
  await weir.send(
    "signal",
    readings(["steady"], 1200, 1202, (_, second) => (second === 1201 ? 0 : 7)),
  );
  await page.goto(`${weir.url}/#/alerts`);
  await act(page, page.getByRole("row", { name: "Cleared after" }), "Shelve", { note: MARKUP });
  await expect(page.getByRole("status")).toHaveText("Shelved. This affects no active alert.");
  await page.getByRole("link", { name: "Shelved" }).click();
  const shelf = card(page, "Shelves").getByRole("row", { name: "rule too_high, key steady" });
  await expect(shelf).toContainText(MARKUP);
  await page.setViewportSize({ width: 360, height: 740 });
  await expectNoOverflow(page);
  await act(page, shelf, "Unshelve");
  await expect(page.getByRole("status")).toHaveText("Unshelved. This affects no active alert.");
  await expect(card(page, "Shelves")).toContainText("Nothing is shelved.");
});

test("an anomaly view's alert leads to its sensor on the map", async ({ page, weir }) => {
  const watch = '[views.watch]\nkind = "anomaly"\ninput = "signal"\nvalue = "value"\ninterval = "1h"\ntraining = "24h"';
  weir.configure(SIGNAL + watch);
  const hours = Array.from({ length: 48 }, (_, hour) => hour);
  const rows = hours.flatMap((hour) =>
    BOTH.slice(0, hour < 36 ? 2 : 1).map((sensor) => [sensor, at(hour * 3600), wave(hour)]),
  );
  await weir.start();
  await weir.send("signal", csv("sensor,time,value", rows));
  await page.goto(`${weir.url}/#/alerts`);
  await page.getByRole("row").filter({ hasText: "sensor steady is silent" }).getByRole("link").click();
  await expect(card(page, "Sensor steady")).toBeVisible();
});

test("keys, groups, messages and notes stay text", async ({ page, weir }) => {
  const odd = `${MARKUP}' & alert=1#%`;
  weir.configure(
    `${SIGNAL}\n[rules.odd]\ninput = "signal"\nwhen = "value > 1"\ngroup = "sensor"\nmessage = "${MARKUP}!"`,
  );
  await weir.start();
  await weir.send(
    "signal",
    readings([odd, "plain"], 0, 5, () => 2),
  );
  await page.goto(`${weir.url}/#/alerts`);
  await act(page, card(page, odd), "Acknowledge all", { note: `${odd}+` });
  await expect(card(page, odd).locator("summary")).toContainText(`${MARKUP}!Acknowledged, `);
  await expect(card(page, odd).locator("q")).toHaveText(`${odd}+`);
  await expect(card(page, "plain")).toContainText("unacknowledged");
  await card(page, odd).locator("summary").click();
  await expect(card(page, odd).locator("code")).toContainText(odd);
  await expect(page.locator("img")).toHaveCount(0);
  await card(page, odd).getByRole("link").click();
  await expect(card(page, "Alerts in this span")).toContainText(`${MARKUP}!`);
  await expect(page.locator("img")).toHaveCount(0);
  await page.goto(`${weir.url}/#/alerts?rule=${encodeURIComponent("' OR ''='")}`);
  await expect(page.getByRole("heading", { name: "No alerts" })).toBeVisible();
});

test("an operator gets buttons and a reader none, and one without alerts still sees signals", async ({
  page,
  weir,
  tolerates,
}) => {
  tolerates.push(/status of 40[0134]/);
  const secrets = {
    READER: "a-token-that-reads-all",
    WALL: "a-token-for-the-wall",
    DEVICE: "a-token-that-writes",
    SHIFT: "a-token-that-operates",
  };
  const token = (name: string, rest: string) =>
    `[tokens.${name.toLowerCase()}]\nsecret = { env = "${name}" }\n${rest}\n`;
  const tokens =
    token("READER", 'scope = "read"') +
    token("WALL", 'scope = "read"\ntables = ["features"]') +
    token("SHIFT", 'scope = "operate"\ntables = ["alerts"]') +
    token("DEVICE", 'scope = "write"');
  await startPlant(weir, tokens, secrets);
  await weir.send(
    "signal",
    readings(BOTH, 1200, 1205, () => 7),
    secrets.DEVICE,
  );
  await page.goto(`${weir.url}/#/alerts`);
  await signIn(page, secrets.READER);
  await expect(card(page, "too_high")).toContainText("2 active");
  await expect(page.getByText("but not acknowledge")).toBeVisible();
  await expect(page.getByRole("main").getByRole("button")).toHaveCount(0);

  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, secrets.SHIFT);
  await act(page, card(page, "too_high"), "Shelve all", { note: "Planned" });
  await expect(page.getByText(/^Shelved by shift, .*: Planned$/)).toHaveCount(2);
  await page.getByRole("link", { name: "Shelved" }).click();
  await expect(page.getByText("Shelved until")).toHaveCount(2);
  await expect(card(page, "Shelves")).toContainText("may not read weir_shelves");

  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, secrets.WALL);
  await expect(page.getByRole("heading", { name: "Your token may not read alerts" })).toBeVisible();
  await page.getByRole("link", { name: "Signals" }).click();
  await expect(readout(page, "value")).toHaveText("7");
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("the pipeline has rules and sinks, with a sink's problem and backlog", async ({ page, weir }) => {
  const webhook = createServer((_, response) => response.writeHead(503).end()).unref();
  await new Promise<void>((listening) => webhook.listen(0, "127.0.0.1", listening));
  const { port } = webhook.address() as AddressInfo;
  await startPlant(weir, `[sinks.pager]\ninput = "alerts"\nconnect = "http://127.0.0.1:${port}/"`);
  await weir.send(
    "signal",
    readings(BOTH, 1200, 1205, () => 7),
  );
  await page.goto(`${weir.url}/#/operations`);
  const flow = card(page, "Data flow");
  await expect(flow.getByRole("link", { name: "pager" })).toContainText(/503.*behind/);
  await expect(card(page, "Sinks")).toContainText("503");
  for (const to of ["rule too_high", "alerts", "sink pager"]) {
    await expect(flow.locator(`path[data-to="${to}"]`)).toHaveCount(1);
  }
  await flow.getByRole("link", { name: "too_high" }).click();
  await expect(card(page, "too_high")).toContainText("2 active");
  webhook.close();
});
