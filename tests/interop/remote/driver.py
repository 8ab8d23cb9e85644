"""Plays a person at a terminal for the conformance suite: driver.py CLARVIS URL.

It writes a settings entry, and then tries all that the server offers with the real `clarvis`,
keeping every default and saying yes. With `--browse URL` it is that person's browser.
"""

import json
import os
import pty
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

# The suite expects this client metadata document. Nobody fetches it.
DOCUMENT = "https://conformance-test.local/client-metadata.json"
SAMPLES = {"string": "text", "integer": 2, "number": 2, "boolean": True, "array": []}


def free_port() -> int:
    """A port below those that the OS gives to other listeners, and apart from other drivers'."""
    port = 10_000 + os.getpid() % 15_000
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                port += 1
            else:
                return port


def entry(url: str, scenario: str, context: dict[str, Any]) -> dict[str, Any]:
    oauth = {key: context[key] for key in ("client_id", "client_secret") if key in context}
    if "client-credentials" in scenario:
        oauth["grant"] = "client_credentials"
    elif oauth or scenario.endswith("cimd"):
        # Scenarios run at the same time, so they cannot share the default port.
        oauth["callback_port"] = free_port()
    if "client_id" not in oauth:
        oauth["client_metadata_url"] = DOCUMENT
    if "private_key_pem" in context:
        oauth["private_key"] = context["private_key_pem"]
        oauth["signing_algorithm"] = context["signing_algorithm"]
    return {"type": "http", "url": url, "oauth": oauth}


def answer_prompts(terminal: int) -> None:
    """Copies the terminal to stderr, and answers each prompt."""
    with suppress(OSError):
        while shown := os.read(terminal, 65536):
            sys.stderr.buffer.write(shown)
            if shown.endswith(b"> "):
                os.write(terminal, b"\n")
            elif shown.endswith(b"no): "):
                os.write(terminal, b"yes\n")


class User:
    def __init__(self, clarvis: str, home: str) -> None:
        self.clarvis, self.home = clarvis, home
        browser = shlex.join([sys.executable, __file__, "--browse"])
        self.env = {**os.environ, "HOME": home, "BROWSER": browser, "NO_COLOR": "1"}

    def run(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        ours, theirs = pty.openpty()
        reader = threading.Thread(target=answer_prompts, args=[ours])
        reader.start()
        done = subprocess.run(
            [self.clarvis, *words],
            stdin=theirs,
            stdout=subprocess.PIPE,
            stderr=theirs,
            cwd=self.home,
            env=self.env,
            check=False,
        )
        os.close(theirs)
        reader.join()
        os.close(ours)
        return done

    def mcp(self, *words: str) -> Any:
        """The report of one command. A failure ends the driver with the command's exit code."""
        done = self.run("mcp", *words, "--json", "--session", "suite")
        if done.returncode:
            sys.exit(done.returncode)
        return json.loads(done.stdout)


def arguments(tool: dict[str, Any], tools: list[dict[str, Any]]) -> dict[str, Any]:
    """A value for each required argument. An object is the first tool's schema, as listed."""
    schema = tool["inputSchema"]
    kinds = {name: schema["properties"][name].get("type") for name in schema.get("required", [])}
    return {name: SAMPLES.get(kind, tools[0]["inputSchema"]) for name, kind in kinds.items()}


def explore(user: User, scenario: str, context: dict[str, Any]) -> None:
    tools = [row["tool"] for row in user.mcp("tools", "s")]
    tools = [tool for tool in tools if tool["name"] not in ("list_resources", "read_resource")]
    calls = context.get("toolCalls") or [
        {"name": tool["name"], "arguments": arguments(tool, tools)} for tool in tools
    ]
    if scenario == "json-schema-2020-12-preservation":
        # The first tool is there to be listed, and has conditions that samples do not meet.
        calls = calls[1:]
    for call in calls:
        user.mcp("call", f"s.{call['name']}", "--args", json.dumps(call["arguments"]))
    for row in user.mcp("prompts", "s"):
        user.mcp("prompt", row["id"])
    for row in user.mcp("resources", "s"):
        user.mcp("read", "s", row["resource"]["uri"])


def main() -> None:
    clarvis, url = sys.argv[1:]
    if clarvis == "--browse":
        with suppress(urllib.error.HTTPError):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
        return
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    with tempfile.TemporaryDirectory() as home:
        settings = Path(home, ".clarvis", "settings.json")
        settings.parent.mkdir(mode=0o700)
        settings.write_text(json.dumps({"mcpServers": {"s": entry(url, scenario, context)}}))
        user = User(clarvis, home)
        try:
            explore(user, scenario, context)
        finally:
            user.run("daemon", "stop")


if __name__ == "__main__":
    main()
