// A stdio server of both eras, with what the conformance suite's server scenarios call for.
const { randomUUID } = require("node:crypto");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");

const META = "io.modelcontextprotocol/";
const BYTES = Buffer.from("not really media").toString("base64");
const INFO = { name: "scenarios", version: "1" };
const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const notify = (method, params) => send({ method: `notifications/${method}`, params });
const fail = (code, message, data) => {
  throw { code, message, data };
};

const text = (words) => ({ type: "text", text: words });
const image = { type: "image", data: BYTES, mimeType: "image/png" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "inside" } });
const content = (...blocks) => ({ content: blocks });
const messages = (...blocks) => ({ messages: blocks.map((block) => ({ role: "user", content: block })) });

const form = (properties) => ({
  method: "elicitation/create",
  params: { message: "Please fill this in", requestedSchema: { type: "object", properties } },
});
const field = (name, type = "string") => form({ [name]: { type } });
const sample = { method: "sampling/createMessage", params: { ...messages(text("Say something")), maxTokens: 9 } };
const roots = { method: "roots/list", params: {} };
const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

// The `initialize` era asks by a request of its own.
const answers = new Map();
async function ask(question) {
  const id = randomUUID();
  const answer = await new Promise((resolve) => {
    answers.set(id, resolve);
    send({ id, ...question });
  });
  return content(text(JSON.stringify(answer)));
}

// The stateless era asks in rounds. Each `requestState` that was handed out stands for a round.
const states = new Map();
function inRounds(rounds, finish = (words) => content(text(words))) {
  return ({ requestState, inputResponses }) => {
    if (requestState !== undefined && !states.has(requestState)) fail(-32602, "unknown state");
    let round = states.get(requestState) ?? 0;
    const isAnswer = (key) => typeof inputResponses?.[key] === "object" && inputResponses[key] !== null;
    if (Object.keys(rounds[round]).every(isAnswer)) round += 1;
    if (round === rounds.length) return finish(`state-ok: ${JSON.stringify(inputResponses)}`);
    const state = randomUUID();
    states.set(state, round);
    return { resultType: "input_required", inputRequests: rounds[round], requestState: state };
  };
}

async function inSteps(step) {
  for (const percent of [0, 50, 100]) {
    step(percent);
    await sleep(50);
  }
  return content(text("done"));
}

const listeners = new Map();
function announce(list) {
  for (const [id, filter] of listeners) {
    if (filter[`${list}ListChanged`]) notify(`${list}/list_changed`, { _meta: { [`${META}subscriptionId`]: id } });
  }
  return content(text("announced"));
}

const declared = (params) => params._meta?.[`${META}clientCapabilities`] ?? {};

const tools = {
  simple_text: () => content(text("plain words")),
  image_content: () => content(image),
  audio_content: () => content({ type: "audio", data: BYTES, mimeType: "audio/wav" }),
  embedded_resource: () => content(embedded("test://embedded-resource")),
  multiple_content_types: () => content(text("three kinds"), image, embedded("test://mixed")),
  error_handling: () => ({ ...content(text("it failed")), isError: true }),
  tool_with_logging: () => inSteps((percent) => notify("message", { level: "info", data: `at ${percent}` })),
  tool_with_progress: ({ _meta }) =>
    inSteps((progress) => notify("progress", { progressToken: _meta.progressToken, progress, total: 100 })),
  sampling: () => ask(sample),
  elicitation: () => ask(form({ username: { type: "string" }, email: { type: "string" } })),
  elicitation_sep1034_defaults: () =>
    ask(
      form({
        name: { type: "string", default: "John Doe" },
        age: { type: "integer", default: 30 },
        score: { type: "number", default: 95.5 },
        status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
        verified: { type: "boolean", default: true },
      }),
    ),
  elicitation_sep1330_enums: () =>
    ask(
      form({
        untitledSingle: { type: "string", enum: ["option1", "option2"] },
        titledSingle: { type: "string", oneOf: titled("value1", "value2") },
        legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
        untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2"] } },
        titledMulti: { type: "array", items: { anyOf: titled("value1", "value2") } },
      }),
    ),
  missing_capability: (params) =>
    declared(params).sampling
      ? content(text("declared"))
      : fail(-32021, "sampling is needed", { requiredCapabilities: { sampling: {} } }),
  streaming_elicitation: inRounds([{ confirm: field("ok", "boolean") }]),
  // It logs unasked, and the bridge must hold that back.
  logging_tool: () => (notify("message", { level: "info", data: "unasked" }), content(text("logged"))),
  trigger_tool_change: () => announce("tools"),
  trigger_prompt_change: () => announce("prompts"),
  input_required_result_elicitation: inRounds([{ user_name: field("name") }]),
  input_required_result_sampling: inRounds([{ capital_question: sample }]),
  input_required_result_list_roots: inRounds([{ client_roots: roots }]),
  input_required_result_request_state: inRounds([{ confirm: field("ok", "boolean") }]),
  input_required_result_tampered_state: inRounds([{ confirm: field("ok", "boolean") }]),
  input_required_result_multiple_inputs: inRounds([{ user_name: field("name"), greeting: sample, client_roots: roots }]),
  input_required_result_multi_round: inRounds([{ step1: field("name") }, { step2: field("color") }]),
  input_required_result_capabilities: (params) => {
    const { elicitation, sampling } = declared(params);
    return inRounds([{ ...(elicitation && { form: field("value") }), ...(sampling && { sample }) }])(params);
  },
};

const prompts = {
  simple_prompt: () => messages(text("plain words")),
  prompt_with_arguments: (params) => messages(text(JSON.stringify(params.arguments))),
  prompt_with_embedded_resource: (params) => messages(embedded(params.arguments.resourceUri)),
  prompt_with_image: () => messages(image),
  input_required_result_prompt: inRounds([{ user_context: field("context") }], (words) => messages(text(words))),
};

const resources = {
  "test://static-text": { mimeType: "text/plain", text: "plain words" },
  "test://static-binary": { mimeType: "image/png", blob: BYTES },
  "test://watched-resource": { mimeType: "text/plain", text: "watched" },
};

function read({ uri }) {
  const [, id] = uri.match(/^test:\/\/template\/(.+)\/data$/) ?? [];
  const found = id ? { mimeType: "text/plain", text: `item ${id}` } : resources[uri];
  return { contents: [{ uri, ...(found ?? fail(-32602, "no such resource", { uri })) }] };
}

const listed = (table, more) => Object.keys(table).map((name) => ({ name: `test_${name}`, description: name, ...more }));
const run = (table) => (params) => (table[params.name.replace(/^test_/, "")] ?? fail(-32602, "unknown name"))(params);

const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: CAPABILITIES, serverInfo: INFO }),
  "server/discover": () => ({
    supportedVersions: ["2026-07-28"],
    capabilities: CAPABILITIES,
    _meta: { [`${META}serverInfo`]: INFO },
  }),
  ping: () => ({}),
  "logging/setLevel": () => ({}),
  "completion/complete": () => ({ completion: { values: [] } }),
  "tools/list": () => ({ tools: listed(tools, { inputSchema: { type: "object" } }) }),
  "tools/call": run(tools),
  "prompts/list": () => ({ prompts: listed(prompts) }),
  "prompts/get": run(prompts),
  "resources/list": () => ({ resources: Object.keys(resources).map((uri) => ({ uri, name: uri, description: uri })) }),
  "resources/templates/list": () => ({ resourceTemplates: [{ uriTemplate: "test://template/{id}/data", name: "item" }] }),
  "resources/read": read,
  "resources/subscribe": () => ({}),
  "resources/unsubscribe": () => ({}),
  "subscriptions/listen": ({ notifications }, id) => {
    listeners.set(id, notifications);
    notify("subscriptions/acknowledged", { notifications, _meta: { [`${META}subscriptionId`]: id } });
    return new Promise(() => {});
  },
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params = {}, result } = JSON.parse(line);
  if (method === "notifications/cancelled") return listeners.delete(params.requestId);
  if (id === undefined) return;
  if (method === undefined) return answers.get(id)(result);
  try {
    send({ id, result: await (methods[method] ?? fail(-32601, "unknown method"))(params, id) });
  } catch (error) {
    send({ id, error: { code: error.code ?? -32603, message: error.message, data: error.data } });
  }
});
