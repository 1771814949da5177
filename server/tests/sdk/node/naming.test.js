// The official Node SDK, unmodified, against a real server.

import assert from "node:assert/strict";
import { env } from "node:process";
import { test } from "node:test";

import { connect, watch } from "./client.js";

/** The SDK polls one second after it subscribes, and every ten seconds from then on. */
const BEFORE_THE_SECOND_POLL = { timeout: 8000 };

const instance = (port) => ({ ip: "127.0.0.2", port });

test("register and query", async (t) => {
  const [provider, consumer] = [await connect(t), await connect(t)];
  const sent = { ...instance(80), weight: 2.5, clusterName: "east", metadata: { 区域: "东区 🚀" } };
  await provider.registerInstance("query", sent, "shop");

  const hosts = await consumer.getAllInstances("query", "shop", "east", false);
  assert.deepEqual(hosts, [{ ...hosts[0], ...sent, serviceName: "shop@@query" }]);
  // Only the client's proxy has a method that lists services.
  const page = await consumer._serverProxy.getServiceList(1, 10, "shop");
  assert.deepEqual(page, { count: 1, data: ["query"] });
  assert.equal(await consumer.getServerStatus(), "UP");
});

test("additions and removals are pushed", BEFORE_THE_SECOND_POLL, async (t) => {
  // This SDK ignores an empty list, so one instance stays throughout.
  const provider = await connect(t);
  await provider.registerInstance("pushed", instance(1));
  const sees = await watch(t, "pushed");
  await sees([1]);

  // The first poll can stand in for one push, so each kind of change comes twice.
  for (const port of [2, 3]) {
    await provider.registerInstance("pushed", instance(port));
    await sees([1, port]);
    await provider.deregisterInstance("pushed", instance(port));
    await sees([1]);
  }
});

test("a port from the environment is text, and its beats are taken", async (t) => {
  const failures = [];
  const provider = await connect(t, { warn: (error) => failures.push(error.message) });
  await provider.registerInstance("text", instance("80"));

  // The SDK's first round of beats is ten seconds away, so the test starts one itself.
  const reactor = provider._beatReactor;
  assert.equal(reactor._dom2Beat.size, 1);
  for (const beat of reactor._dom2Beat.values()) await reactor._beat(beat);
  assert.deepEqual(failures, []);
  const [host] = await provider.getAllInstances("text", "DEFAULT_GROUP", "", false);
  assert.equal(host.port, 80);
});

test("a wrong password is refused", { skip: !env.SDK_USERNAME }, async (t) => {
  // The SDK logs the server's answer, and throws an error that leaves it out.
  const statuses = new Set();
  const warn = (error) => statuses.add(error.status);
  const stranger = await connect(t, { password: "wrong", warn });
  await assert.rejects(stranger.registerInstance("stranger", instance(80)));
  assert.ok(statuses.has(403));
});
