// Clients of the server that `with-server` describes in the environment.

import { EventEmitter, on } from "node:events";
import { env } from "node:process";
import { isDeepStrictEqual } from "node:util";

import { NacosNamingClient } from "nacos-naming";

const ignore = () => {};

/** Opens a client for the length of a test. It logs in if the server has auth on. */
export async function connect(t, { password = env.SDK_PASSWORD, warn = ignore } = {}) {
  const client = new NacosNamingClient({
    serverList: env.SDK_SERVER,
    username: env.SDK_USERNAME,
    password,
    logger: { debug: ignore, info: ignore, warn, error: warn },
  });
  t.after(() => client.close());
  await client.ready();
  return client;
}

/** Subscribes. Returns a function that waits for the given ports, or for the test's timeout. */
export async function watch(t, service) {
  const client = await connect(t);
  const emitter = new EventEmitter();
  const lists = on(emitter, "list");
  client.subscribe(service, (hosts) => emitter.emit("list", hosts));

  return async (ports) => {
    let hosts;
    do {
      [hosts] = (await lists.next()).value;
    } while (!isDeepStrictEqual(new Set(hosts.map((host) => host.port)), new Set(ports)));
  };
}
