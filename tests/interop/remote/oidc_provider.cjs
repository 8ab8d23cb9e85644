// Runs `oidc-provider` as the authorization server for an MCP server:
//   oidc_provider.cjs MODULE RESOURCE
// It prints its port, and then each event that a test waits for. Its login and consent pages approve
// at once. `GET /check?token=T` says whether an access token is good for the resource.
const { createServer } = require("node:http");

const [providerModule, resource] = process.argv.slice(2);
const { default: Provider, errors } = require(providerModule);

async function approve(provider, request, response) {
  const { prompt, params } = await provider.interactionDetails(request, response);
  if (prompt.name === "login") {
    return provider.interactionFinished(request, response, { login: { accountId: "tester" } });
  }
  const grant = new provider.Grant({ accountId: "tester", clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(resource, "read");
  return provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
}

const server = createServer().listen(0, "127.0.0.1", () => {
  const { port } = server.address();
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    scopes: ["openid", "offline_access", "read"],
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo(_, asked) {
          if (asked !== resource) throw new errors.InvalidTarget();
          return { scope: "read", accessTokenFormat: "opaque" };
        },
      },
    },
  });
  provider.on("grant.success", (context) => console.log(context.oidc.params.grant_type));
  provider.on("grant.revoked", () => console.log("revoked"));
  const serve = provider.callback();
  server.on("request", async (request, response) => {
    const url = new URL(request.url, provider.issuer);
    if (url.pathname.startsWith("/interaction/")) return approve(provider, request, response);
    if (url.pathname !== "/check") return serve(request, response);
    const token = await provider.AccessToken.find(url.searchParams.get("token"));
    response.end(String(token?.aud === resource && token.scopes.has("read")));
  });
  console.log(`port ${port}`);
});
