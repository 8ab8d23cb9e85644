#!/usr/bin/env node
// The program of the test package. Its tool `about` describes the process, and `vN` its version.
const { version } = require("./package.json");
const about = () => ({
  version,
  dependency: require("demo-dependency"),
  parent: process.ppid,
  args: process.argv.slice(2),
  cwd: process.cwd(),
  env: process.env,
});
const results = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "demo", version },
  }),
  "tools/list": () => ({
    tools: ["about", `v${version[0]}`].map((name) => ({ name, inputSchema: { type: "object" } })),
  }),
  "tools/call": () => ({ content: [{ type: "text", text: JSON.stringify(about()) }] }),
};
require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const { id, method } = JSON.parse(line);
    const error = { code: -32601, message: "no such method" };
    const reply = method in results ? { result: results[method]() } : { error };
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
  });
