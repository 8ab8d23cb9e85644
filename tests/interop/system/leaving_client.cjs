// Prints the server's process id, and leaves without ending its session, as n8n does.
// Arguments: the URL, the token, and "stream" or "no-stream".

const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const [url, token, mode] = process.argv.slice(2);

async function main() {
  const { promise: streamIsSettled, resolve } = Promise.withResolvers();
  const transport = new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers: { Authorization: `Bearer ${token}` } },
    fetch: async (address, request) => {
      if (request.method !== "GET") return fetch(address, request);
      const refusal = new Response(null, { status: 405 });
      const response = mode === "stream" ? await fetch(address, request) : refusal;
      resolve();
      return response;
    },
  });
  const client = new Client({ name: "leaving", version: "1" });
  await client.connect(transport);
  await streamIsSettled;
  console.log((await client.callTool({ name: "pid", arguments: {} })).content[0].text);
  await client.close();
}

main();
