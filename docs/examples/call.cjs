// Opens a session, calls one tool, and answers the server's questions from stdin.
//
//   npm install @grpc/grpc-js @grpc/proto-loader
//   node call.cjs SERVER.TOOL '{"key": "value"}'
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const path = require("node:path");
const readline = require("node:readline");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const protos = loader.loadSync(["clarvis/v1/sessions.proto", "clarvis/v1/mcp.proto"], {
  includeDirs: [path.join(__dirname, "../../proto")],
  enums: String,
});
const { Sessions, Mcp } = grpc.loadPackageDefinition(protos).clarvis.v1;

// The CLI starts the daemon if need be, and knows where its socket is.
execFileSync("clarvis", ["daemon", "start"], { stdio: "pipe" });
const { socket } = JSON.parse(execFileSync("clarvis", ["daemon", "status", "--json"]));
const options = { "grpc.max_receive_message_length": 68 << 20 };
const channel = [`unix:${socket}`, grpc.credentials.createInsecure(), options];
const [sessions, mcp] = [new Sessions(...channel), new Mcp(...channel)];

async function ask({ id, server, elicitationJson }) {
  console.error(`${server} asks: ${JSON.stringify(JSON.parse(elicitationJson).message)}`);
  let reply = { action: "cancel" };
  for await (const line of readline.createInterface({ input: process.stdin })) {
    reply = { action: "accept", content: JSON.parse(line) };
    break;
  }
  sessions.answer({ questionId: id, elicitationJson: Buffer.from(JSON.stringify(reply)) }, () => {});
}

async function main([tool, args = "{}"]) {
  const open = sessions.open({ cwd: process.cwd(), env: process.env, frontend: "example", canAsk: true });
  try {
    const [{ opened }] = await once(open, "data");
    const call = mcp.callTool({ session: { id: opened.id }, tool, argumentsJson: Buffer.from(args) });
    for await (const { activity, result } of call) {
      if (activity?.progress) console.error(`progress: ${activity.progress.progress}`);
      if (activity?.question) await ask(activity.question);
      if (result) console.log(result.json.toString());
    }
  } finally {
    // Ends the session, and with it its private servers.
    open.on("error", () => {}).cancel();
  }
}

main(process.argv.slice(2)).catch((error) => {
  const [trailer] = error.metadata?.get("clarvis-problem-bin") ?? [];
  console.error(trailer ? protos["clarvis.v1.Problem"].deserialize(trailer) : error);
  process.exitCode = 1;
});
