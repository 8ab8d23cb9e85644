"""A stdio server written with whichever major version of the Python SDK is installed."""

import asyncio
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel


class Person(BaseModel):
    name: str


class Total(BaseModel):
    total: int


if version("mcp").startswith("1."):
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("python")

    @server.tool()
    async def welcome(ctx: Context) -> str:
        answer = await ctx.elicit("Who is there?", Person)
        return f"Welcome, {answer.data.name}"

else:
    from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve

    server = MCPServer("python")

    def visitor() -> Elicit[Person]:
        return Elicit("Who is there?", Person)

    @server.tool()
    def welcome(person: Annotated[Person, Resolve(visitor)]) -> str:
        return f"Welcome, {person.name}"


@server.tool()
def add(a: int, b: int | None = None) -> Total:
    return Total(total=a + (b or 0))


@server.tool()
def fail() -> str:
    raise ValueError("it failed")


@server.tool()
async def work(steps: int, ctx: Context) -> str:
    for step in range(steps):
        await ctx.report_progress(step + 1, steps)
    return "done"


@server.tool()
async def hang() -> str:
    Path("started").touch()
    try:
        await asyncio.Event().wait()
    finally:
        Path("cancelled").touch()
    return "unreachable"


@server.resource("notes://today")
def today() -> str:
    return "Water the plants."


@server.resource("notes://day/{number}")
def day(number: str) -> str:
    return f"Nothing on day {number}."


@server.prompt()
def review(code: str) -> str:
    return f"Review this: {code}"


server.run()
