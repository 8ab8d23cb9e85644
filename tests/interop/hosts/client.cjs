// Drives a stdio server with the TypeScript SDK's client, and prints what it saw.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { ElicitRequestSchema, ListRootsRequestSchema } = require("@modelcontextprotocol/sdk/types.js");

const plan = JSON.parse(process.argv[2]);
const seen = { questions: [], progress: [], results: [] };
const options = { timeout: 300_000, onprogress: ({ progress }) => seen.progress.push(progress) };

// Follows the bridge's note about a result that was too long to send.
async function readSaved(client, result) {
  const [, base, parts] = result.content[0]?.text?.match(/to (clarvis:\/\/result\/\w+)\/(\d+)/) ?? [];
  if (!base) return;
  let json = "";
  for (let part = 1; part <= parts; part++) {
    json += (await client.readResource({ uri: `${base}/${part}` }, options)).contents[0].text;
  }
  seen.savedTextLength = JSON.parse(json).content[0].text.length;
}

async function main() {
  const client = new Client({ name: "interop", version: "1" }, { capabilities: { elicitation: {}, roots: {} } });
  client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: plan.root }] }));
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    seen.questions.push(params.message);
    return { action: "accept", content: { name: "Ada" } };
  });
  const transport = new StdioClientTransport({ command: plan.command, args: plan.args });
  transport.setProtocolVersion = (version) => (seen.protocol = version);
  await client.connect(transport);
  seen.instructions = client.getInstructions();
  seen.tools = (await client.listTools()).tools;
  seen.prompts = (await client.listPrompts()).prompts;
  seen.resources = (await client.listResources()).resources;
  for (const [name, args] of plan.calls) {
    const result = await client.callTool({ name, arguments: args }, undefined, options);
    await readSaved(client, result);
    seen.results.push(result);
  }
  await client.close();
  console.log(JSON.stringify(seen));
}

main();
