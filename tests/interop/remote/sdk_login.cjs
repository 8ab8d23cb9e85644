// Logs in with an official TypeScript SDK, and checks that the server accepts the token:
//   sdk_login.cjs MODULE URL CLIENT_JSON HEADERS_JSON
// It prints "logged in", or "refused: " and the SDK's reason.
const [sdk, serverUrl, clientText, headersText] = process.argv.slice(2);
const { auth, extractWWWAuthenticateParams } = require(sdk);
const { callback_url: redirectUrl, ...given } = JSON.parse(clientText);
const headers = JSON.parse(headersText);

const saved = { client: given.client_id ? given : undefined };
const provider = {
  redirectUrl,
  clientMetadata: {
    client_name: "SDK",
    redirect_uris: [redirectUrl],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (state) => void (saved.discovery = state),
  redirectToAuthorization: (page) => void (saved.page = page),
};

// The SDK's transports add the configured headers to OAuth requests in the same way.
const fetchFn = (url, init = {}) =>
  fetch(url, { ...init, headers: { ...Object.fromEntries(new Headers(init.headers)), ...headers } });

const ping = (more) =>
  fetchFn(serverUrl, {
    method: "POST",
    headers: { "content-type": "application/json", ...more },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" }),
  });

async function logIn() {
  const challenge = await ping();
  // The fixture's challenge has a relative address, which the SDKs do not resolve.
  const options = {
    ...extractWWWAuthenticateParams(challenge),
    resourceMetadataUrl: new URL("/resource-metadata", serverUrl),
    serverUrl,
    fetchFn,
  };
  await auth(provider, options);
  const approval = await fetch(saved.page, { redirect: "manual" });
  if (!approval.headers.has("location")) throw new Error(await approval.text());
  const redirect = new URL(approval.headers.get("location")).searchParams;
  if (redirect.has("error")) throw new Error(redirect.get("error"));
  const iss = redirect.get("iss") ?? undefined;
  await auth(provider, { ...options, authorizationCode: redirect.get("code"), iss });
  const answer = await ping({ authorization: `Bearer ${saved.tokens.access_token}` });
  if (answer.status === 401) throw new Error("the server refuses the token");
}

logIn().then(
  () => console.log("logged in"),
  (error) => console.log(`refused: ${error.message}`),
);
