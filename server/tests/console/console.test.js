// The console in a real browser, against a server with auth on.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

import { nginx, PROXY_NAME, RESOLVER_RULE } from "./nginx.js";

const { env } = process;
const origin = `http://${env.SDK_SERVER}`;
const browser = await chromium.launch({
  executablePath: env.CHROMIUM,
  args: ["--no-proxy-server", `--host-resolver-rules=${RESOLVER_RULE}`],
});
after(() => browser.close());

/** Runs `rollcall` until the test ends. Returns a function that waits for a matching JSON line. */
function rollcall(t, ...words) {
  const child = spawn(env.ROLLCALL_BINARY, [...words, "--json", "--server", env.SDK_SERVER], {
    env: { ...env, ROLLCALL_PASSWORD: env.ROLLCALL_ADMIN_PASSWORD },
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => child.kill());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const until = async (matches = () => true) => {
    for (;;) {
      const value = JSON.parse((await lines.next()).value);
      if (matches(value)) return value;
    }
  };
  return Object.assign(until, { stop: () => child.kill("SIGKILL") });
}

const open = (t, place, ...login) => logIn(t, `${origin}/nacos/${place}`, ...login);

/** Logs in by keyboard alone. Any script error or request to another host fails the test. */
async function logIn(t, url, user = "nacos", password = env.ROLLCALL_ADMIN_PASSWORD) {
  const [page, faults] = [await browser.newPage(), []];
  page.on("pageerror", (error) => faults.push(error));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on(
    "request",
    (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()),
  );
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  await page.locator("input[name=username]:focus").waitFor();
  await page.keyboard.type(user);
  await page.keyboard.press("Tab");
  await page.keyboard.type(password);
  await page.keyboard.press("Enter");
  return page;
}

const press = (page, name) => page.getByRole("button", { name, exact: true }).press("Enter");
const rowOf = (scope, text) => scope.getByRole("row").filter({ hasText: text });

async function submit(page, verb, values) {
  const dialog = page.getByRole("dialog");
  for (const [name, value] of Object.entries(values))
    await dialog.locator(`[name=${name}]`).fill(value);
  await press(dialog, verb);
  await dialog.waitFor({ state: "detached" });
}

test("a wrong password is refused", async (t) => {
  const page = await open(t, "", "nacos", "wrong");
  assert.match(await page.getByRole("alert").filter({ hasText: /./ }).textContent(), /is wrong/);
});

test("an instance appears with no reload, and a subscriber loses it when it is disabled", async (t) => {
  await rollcall(t, "register", "Pay.v2", "127.0.0.2:80")();
  await rollcall(t, "register", "Payxv2", "127.0.0.2:80")();
  const page = await open(t, "");
  await page.getByLabel("Search by name").fill(" pay.V");
  await page.getByRole("link", { name: "Payxv2" }).waitFor({ state: "detached" });
  // Without a timer, only the stream of events can refresh the next page.
  await page.evaluate(() => (window.setInterval = () => 0));
  await page.getByRole("link", { name: "Pay.v2" }).press("Enter");
  const [instances, subscribers, history] = ["Instances", "Subscribers", "History"].map((name) =>
    page.getByRole("region", { name }),
  );
  await rowOf(instances, "127.0.0.2:80").waitFor();
  await page.getByText("Live").waitFor();
  await page.evaluate(() => (window.isSameLoad = true));

  const [provider, subscriber] = [
    rollcall(t, "register", "Pay.v2", "127.0.0.3:80"),
    rollcall(t, "watch", "Pay.v2"),
  ];
  await subscriber((list) => list.length === 2);
  await rowOf(instances, "127.0.0.3:80").waitFor();
  await rowOf(subscribers, "127.0.").waitFor();

  await press(page, "Disable 127.0.0.3:80");
  const left = await subscriber((list) => list.length === 1);
  assert.equal(left[0].ip, "127.0.0.2");
  await rowOf(history, /disabled.*Operator.*nacos@/).waitFor();
  await rowOf(instances, "Disabled").waitFor();
  await page.keyboard.press("Enter");
  await subscriber((list) => list.length === 2);

  provider.stop();
  await rowOf(history, /removed.*127.0.0.3:80.*Disconnect/).waitFor();
  assert.ok(await page.evaluate(() => window.isSameLoad));
});

test("markup in names and metadata shows as text, and survives an edit", async (t) => {
  const [name, markup] = ["<img/src=x/onerror=alert(1)>", "<script>alert(1)</script>"];
  await rollcall(t, "register", name, "127.0.0.2:80", "-m", `note=${markup}`)();
  const page = await open(t, "");
  await page.getByRole("link", { name }).click();
  await page.getByText(`note=${markup}`).waitFor();
  assert.equal(await page.locator("h1").textContent(), name);
  assert.equal(await page.locator("main script, main img").count(), 0);

  await press(page, "Edit 127.0.0.2:80");
  await submit(page, "Save", {
    weight: "2.5",
    metadata: JSON.stringify({ note: markup, 区: "东" }),
  });
  const [{ weight, metadata }] = await rollcall(t, "instances", name)();
  assert.deepEqual([weight, metadata], [2.5, { note: markup, 区: "东" }]);

  await press(page, "Settings");
  await submit(page, "Save", { threshold: "0.25" });
  await page.getByRole("definition").filter({ hasText: "0.25" }).waitFor();
});

test("an account sees and does only what it is permitted", async (t) => {
  const admin = await open(t, "#/namespaces");
  await press(admin, "New namespace");
  await submit(admin, "Create", { namespaceName: "Staging", namespaceId: "stage" });
  await rowOf(admin, "Staging").waitFor();
  await admin.getByRole("link", { name: "Accounts" }).click();
  for (const [kind, values] of [
    ["user", { username: "ann", password: "ann's" }],
    ["role", { role: "readers", username: "ann" }],
    ["permission", { role: "readers", resource: "stage:*:*" }],
  ]) {
    await press(admin, `New ${kind}`);
    if (kind === "permission")
      await admin.getByRole("combobox", { name: "Action" }).selectOption("r");
    await submit(admin, "Create", values);
  }
  await rollcall(t, "register", "cart", "127.0.0.2:80", "-n", "stage")();

  const page = await open(t, "", "ann", "ann's");
  await page.getByRole("link", { name: "cart" }).click();
  assert.equal(await page.getByRole("link", { name: "Accounts" }).count(), 0);
  await press(page, "Disable 127.0.0.2:80");
  await page.getByText("You lack the permission.").waitFor();

  await press(admin, "Delete user ann");
  await submit(admin, "Delete", {});
  await page.getByRole("heading", { name: "Log in" }).waitFor();
});

test("the cluster page shows the leader, and plots pushes", async (t) => {
  await rollcall(t, "watch", "plotted")();
  await rollcall(t, "register", "plotted", "127.0.0.2:80")();
  const page = await open(t, "#/cluster");
  await rowOf(page, env.SDK_SERVER).getByText("Leader").waitFor();
  const label = await page.getByRole("img", { name: "Push latency" }).getAttribute("aria-label");
  assert.match(label, /p99 [\d.]+ ms/);
});

test("a page of another site can link to the console, but not call the API", async (t) => {
  const register = `${origin}/nacos/v1/ns/instance?serviceName=planted&ip=127.0.0.2&port=1`;
  const site = createServer((_, response) =>
    response.end(`<!doctype html><a href="${origin}/nacos/">Go</a>`),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  const page = await browser.newPage();
  t.after(() => Promise.all([page.close(), site.close()]));
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  const login = `username=nacos&password=${env.ROLLCALL_ADMIN_PASSWORD}`;
  await page.evaluate(
    (url) => fetch(url, { method: "POST", mode: "no-cors" }),
    `${register}&${login}`,
  );
  assert.deepEqual(await rollcall(t, "instances", "planted")(), []);
  await page.getByRole("link").click();
  await page.getByRole("heading", { name: "Log in" }).waitFor();
});

for (const [name, path, location] of [
  ["a bare proxy_pass", "/nacos/", `location / { proxy_pass ${origin}; }`],
  ["Host $host", "/nacos/", `location / { proxy_pass ${origin}; proxy_set_header Host $host; }`],
  [
    "another path",
    "/infra/registry/",
    `location /infra/registry/ { proxy_pass ${origin}/nacos/; }`,
  ],
]) {
  test(`behind nginx with ${name}, only the console may call the API`, async (t) => {
    const root = `${await nginx(t, location)}${path}`;
    await rollcall(t, "register", "proxied", "127.0.0.2:80")();
    const page = await logIn(t, root);
    await page.getByRole("link", { name: "proxied" }).waitFor();

    // This site differs from the console's only in its port.
    const site = createServer((_, response) => response.end("<!doctype html>"));
    await once(site.listen(0, env.SDK_SERVER.split(":")[0]), "listening");
    const stranger = await browser.newPage();
    t.after(() => Promise.all([stranger.close(), site.close()]));
    await stranger.goto(`http://${PROXY_NAME}:${site.address().port}/`);
    const login = `username=nacos&password=${env.ROLLCALL_ADMIN_PASSWORD}`;
    const register = `${root}v1/ns/instance?serviceName=planted&ip=127.0.0.2&port=1&${login}`;
    for (const mode of ["no-cors", "cors"]) {
      const options = { method: "POST", mode, headers: { "X-Rollcall-Console": "1" } };
      await stranger.evaluate(
        (request) => fetch(...request).then(Boolean, Boolean),
        [register, options],
      );
    }
    assert.deepEqual(await rollcall(t, "instances", "planted")(), []);
  });
}
