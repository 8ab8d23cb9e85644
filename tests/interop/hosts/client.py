"""Drives a stdio server with the Python SDK's client, 1.x or 2.x, and prints what it saw."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp import types

plan = json.loads(sys.argv[1])
seen = {"questions": [], "progress": []}


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def elicit(_context, params):
    seen["questions"].append(params.message)
    return types.ElicitResult(action="accept", content={"name": "Ada"})


async def list_roots(_context):
    return types.ListRootsResult(roots=[types.Root(uri=plan["root"])])


async def progress(done, _total, _message):
    seen["progress"].append(int(done))


@asynccontextmanager
async def connect():
    server = mcp.StdioServerParameters(command=plan["command"], args=plan["args"])
    callbacks = {"elicitation_callback": elicit, "list_roots_callback": list_roots}
    if hasattr(mcp, "Client"):
        async with mcp.Client(server, **callbacks) as client:
            seen.update(protocol=client.protocol_version, instructions=client.instructions)
            yield client
    else:
        async with mcp.stdio_client(server) as pipes, mcp.ClientSession(*pipes, **callbacks) as client:
            hello = await client.initialize()
            seen.update(protocol=hello.protocolVersion, instructions=hello.instructions)
            yield client


async def main():
    async with connect() as client:
        seen["tools"] = wire(await client.list_tools())["tools"]
        seen["prompts"] = wire(await client.list_prompts())["prompts"]
        seen["resources"] = wire(await client.list_resources())["resources"]
        seen["results"] = [
            wire(await client.call_tool(name, arguments, progress_callback=progress))
            for name, arguments in plan["calls"]
        ]
    print(json.dumps(seen))


asyncio.run(main())
