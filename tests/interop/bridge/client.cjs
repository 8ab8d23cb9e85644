// Uses an HTTP endpoint with the TypeScript SDK's client. Usage: client.cjs URL TOKEN
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { CreateMessageRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

async function main(url, token) {
  const client = new Client({ name: "interop", version: "1" }, { capabilities: { sampling: {}, tasks: {} } });
  client.setRequestHandler(CreateMessageRequestSchema, () => ({
    role: "assistant",
    model: "scripted",
    content: { type: "text", text: "from the model" },
  }));
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit });
  await client.connect(transport, { timeout: 150_000 });
  await client.listTools();
  const call = async (name, args) => (await client.callTool({ name, arguments: args })).content[0].text;
  const seen = {
    protocol: transport.protocolVersion,
    echo: await call("echo", { message: "hi" }),
    sampled: await call("trigger-sampling-request", { prompt: "Say something" }),
    task: [],
  };
  const research = { name: "simulate-research-query", arguments: { topic: "bridges" } };
  for await (const step of client.experimental.tasks.callToolStream(research, undefined, { task: {} })) {
    seen.task.push(step.error?.message ?? step.type);
  }
  await transport.terminateSession();
  await client.close();
  console.log(JSON.stringify(seen));
}

main(...process.argv.slice(2));
