// A real nginx in front of the server that `with-server` describes in the environment.

import { spawn } from "node:child_process";
import { mkdtemp, writeFile } from "node:fs/promises";
import { env } from "node:process";
import { setTimeout } from "node:timers/promises";

const [ip] = env.SDK_SERVER.split(":");
const PORT = 18080;

/** The browser is to resolve this name to the server's host. Unlike loopback, it is not "secure". */
export const PROXY_NAME = "registry.test";
export const RESOLVER_RULE = `MAP ${PROXY_NAME} ${ip}`;

/** Runs nginx with one `location` block until the test ends, and returns its origin. */
export async function nginx(t, location) {
  const home = await mkdtemp(`${env.TMPDIR}/nginx-`);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  await writeFile(
    `${home}/nginx.conf`,
    `daemon off; master_process off; pid pid; events {}
    http {
      access_log off; error_log stderr crit;
      ${temporary.map((kind) => `${kind}_temp_path ${kind};`).join(" ")}
      server { listen ${ip}:${PORT}; ${location} }
    }`,
  );
  const child = spawn("nginx", ["-p", home, "-c", "nginx.conf", "-e", "stderr"], {
    stdio: "inherit",
  });
  const exited = new Promise((resolve) => child.on("exit", resolve));
  t.after(() => child.kill() && exited);
  while (!(await fetch(`http://${ip}:${PORT}/`).catch(() => null))) {
    if (child.exitCode !== null) throw new Error("nginx did not start");
    await setTimeout(20);
  }
  return `http://${PROXY_NAME}:${PORT}`;
}
