"""A server built with the official Python SDK: sdk_server.py http|sse|oauth.

It prints its port. With `oauth` it is also the SDK's authorization server, which approves every
login at once.
"""

import secrets
import socket
import sys
import time
from typing import Any

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import (
    AuthSettings,
    ClientRegistrationOptions,
    RevocationOptions,
)
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:  # Version 1.
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer


class Provider:
    """Keeps what the SDK's handlers hand it."""

    def __init__(self) -> None:
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client: Client) -> None:
        self.clients[client.client_id] = client

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, _: Client, code: str) -> AuthorizationCode | None:
        return self.codes.pop(code, None)

    async def load_refresh_token(self, _: Client, token: str) -> RefreshToken | None:
        return self.refresh.get(token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = secrets.token_hex(), secrets.token_hex()
        kept = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access = {access: AccessToken(token=access, **kept)}
        self.refresh = {refresh: RefreshToken(token=refresh, **kept)}
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_authorization_code(self, _: Client, code: AuthorizationCode) -> OAuthToken:
        return self.issue(code)

    async def exchange_refresh_token(self, _: Client, token: RefreshToken, __: Any) -> OAuthToken:
        print("refreshed", flush=True)
        return self.issue(token)

    async def revoke_token(self, _: AccessToken | RefreshToken) -> None:
        print("revoked", flush=True)
        self.access, self.refresh = {}, {}


def main(kind: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    provider = Provider()
    auth = AuthSettings(
        issuer_url=f"http://127.0.0.1:{port}",
        resource_server_url=f"http://127.0.0.1:{port}/mcp",
        required_scopes=["user"],
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["user"]),
        revocation_options=RevocationOptions(enabled=True),
    )
    protection = {"auth": auth, "auth_server_provider": provider} if kind == "oauth" else {}
    server = MCPServer("sdk", **protection)

    @server.tool()
    async def add(a: int, b: int, context: Context) -> int:
        await context.report_progress(1, 2, "halfway")
        return a + b

    @server.tool()
    def expire() -> str:
        provider.access.clear()
        return "expired"

    @server.prompt()
    def greet(name: str) -> str:
        return f"Hello, {name}"

    @server.resource("note://first")
    def note() -> str:
        return "a note"

    app = server.sse_app() if kind == "sse" else server.streamable_http_app()
    print(f"port {port}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(sys.argv[1])
