"""The program of the test package. Its tool `about` describes the process, and `vN` its version."""

import json
import os
import sys
from importlib.metadata import version

from demo_dependency import VERSION as DEPENDENCY


def main() -> None:
    own = version("demo-server")
    about = {
        "version": own,
        "dependency": DEPENDENCY,
        "parent": os.getppid(),
        "args": sys.argv[1:],
        "cwd": os.getcwd(),
        "env": dict(os.environ),
    }
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("about", f"v{own[0]}")]
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "demo", "version": own},
        },
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(about)}]},
    }
    for line in sys.stdin:
        request = json.loads(line)
        reply = {"error": {"code": -32601, "message": "no such method"}}
        if request["method"] in results:
            reply = {"result": results[request["method"]]}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
