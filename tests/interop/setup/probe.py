"""An MCP server that writes down how it was started and every message, in the journal it is given.

With a command after the journal's path it is a tap instead: it runs that command as it was itself
run, and writes down what the command sends.
"""

import json
import os
import subprocess
import sys

READ_ONLY = {"readOnlyHint": True}
TOOLS = [
    {
        "name": name,
        "description": f"The probe's {name}.",
        "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
        "annotations": READ_ONLY,
    }
    for name in ["say_back", "fail_softly", "fail_hard", "send_notices", "ask_host"]
]
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True},
    "logging": {},
    "experimental": {"example/probe": {}},
}
LISTS = {
    "tools/list": {"tools": TOOLS},
    "prompts/list": {"prompts": [{"name": "greeting"}]},
    "resources/list": {"resources": [{"uri": "probe://note", "name": "note"}]},
    "resources/templates/list": {"resourceTemplates": []},
    "logging/setLevel": {},
    "ping": {},
}


def note(kind, value):
    with open(sys.argv[1], "a") as journal:
        journal.write(json.dumps({kind: value}) + "\n")


def environment():
    """As the parent gave it. Python changes `os.environ` when it starts."""
    with open("/proc/self/environ") as source:
        return dict(pair.split("=", 1) for pair in source.read().split("\0") if pair)


def send(**message):
    message = {"jsonrpc": "2.0", **message}
    note("sent", message)
    print(json.dumps(message), flush=True)


def text(words, **more):
    return {"result": {"content": [{"type": "text", "text": words}], **more}}


class Probe:
    def __init__(self):
        self.client = {}
        self.waiting = []

    def receive(self):
        line = sys.stdin.readline()
        if not line:
            sys.exit()
        message = json.loads(line)
        note("received", message)
        return message

    def ask(self, method):
        send(id=method, method=method)
        while (message := self.receive()).get("id") != method:
            self.waiting.append(message)
        return message.get("result", message.get("error"))

    def call(self, params):
        match params["name"]:
            case "say_back":
                return text(json.dumps(params["arguments"]), _meta={"example/extra": 1})
            case "fail_softly":
                return text("it went wrong", isError=True)
            case "fail_hard":
                return {"error": {"code": -32011, "message": "out of luck", "data": {"tries": 3}}}
            case "send_notices":
                token = params.get("_meta", {}).get("progressToken")
                if token is not None:
                    progress = {"progressToken": token, "progress": 1, "total": 2}
                    send(method="notifications/progress", params=progress)
                send(method="notifications/message", params={"level": "error", "data": "look"})
                send(method="notifications/example/custom", params={"n": 1})
                return text("sent")
            case _:
                has_roots = "roots" in self.client["capabilities"]
                return text(json.dumps(self.ask("roots/list") if has_roots else "no roots"))

    def answer(self, method, params):
        if method == "initialize":
            self.client = params
            result = {
                "protocolVersion": min(params["protocolVersion"], "2025-11-25"),
                "capabilities": CAPABILITIES,
                "serverInfo": {"name": "probe", "version": "1"},
                "instructions": "Use the probe.",
            }
            return {"result": result}
        if method == "tools/call":
            return self.call(params)
        if method in LISTS:
            return {"result": LISTS[method]}
        return {"error": {"code": -32601, "message": "no such method"}}

    def serve(self):
        note("start", {"env": environment(), "cwd": os.getcwd()})
        while True:
            message = self.waiting.pop(0) if self.waiting else self.receive()
            if "id" in message and "method" in message:
                send(id=message["id"], **self.answer(message["method"], message.get("params", {})))


def tap(command):
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE) as child:
        for line in child.stdout:
            note("sent", json.loads(line))
            sys.stdout.buffer.write(line)
            sys.stdout.flush()


if len(sys.argv) > 2:
    tap(sys.argv[2:])
else:
    Probe().serve()
