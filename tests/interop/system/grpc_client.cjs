// Calls the sample tool with grpc-js. Arguments: the target, and the directory of the protos.

const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [target, protos] = process.argv.slice(2);
const api = grpc.loadPackageDefinition(
  loader.loadSync("clarvis/v1/mcp.proto", { includeDirs: [protos] }),
);
const client = new api.clarvis.v1.Mcp(target, grpc.credentials.createInsecure());
client
  .callTool({
    session: { options: { cwd: process.cwd() } },
    tool: "sample.explain_exit_code",
    argumentsJson: Buffer.from('{"code": 137}'),
  })
  .on("data", (event) => event.result && console.log(event.result.json.toString()))
  .on("end", () => client.close());
