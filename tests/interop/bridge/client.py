"""Uses an HTTP endpoint with the Python SDK's client, 1.x or 2.x. Usage: client.py URL TOKEN"""

import asyncio
import importlib
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp import types
from mcp.client.streamable_http import streamable_http_client

url, token = sys.argv[1:]
is_sdk_2 = hasattr(mcp, "Client")
httpx = importlib.import_module("httpx2" if is_sdk_2 else "httpx")


async def sample(_context, _params):
    answer = types.TextContent(type="text", text="from the model")
    return types.CreateMessageResult(role="assistant", model="scripted", content=answer)


@asynccontextmanager
async def connect():
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=150) as http:
        transport = streamable_http_client(url, http_client=http)
        if is_sdk_2:
            async with mcp.Client(transport, sampling_callback=sample) as client:
                yield client, client.protocol_version
        else:
            async with transport as pipes, mcp.ClientSession(*pipes[:2], sampling_callback=sample) as client:
                yield client, (await client.initialize()).protocolVersion


async def main():
    async with connect() as (client, protocol):
        await client.list_tools()
        echo = await client.call_tool("echo", {"message": "hi"})
        sampled = await client.call_tool("trigger-sampling-request", {"prompt": "Say something"})
    print(json.dumps({"protocol": protocol, "echo": echo.content[0].text, "sampled": sampled.content[0].text}))


asyncio.run(main())
