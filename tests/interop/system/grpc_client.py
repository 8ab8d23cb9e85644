"""Calls the sample tool with grpcio. Arguments: the target, and the directory of the protos."""

import os
import sys

import grpc

target, protos = sys.argv[1:]
sys.path.append(protos)
messages, services = grpc.protos_and_services("clarvis/v1/mcp.proto")

with grpc.insecure_channel(target) as channel:
    request = messages.CallToolRequest(
        session={"options": {"cwd": os.getcwd()}},
        tool="sample.explain_exit_code",
        arguments_json=b'{"code": 137}',
    )
    # New headers push the authority out of the connection's header table, so it is sent again.
    for number in range(300):
        filler = [("filler", f"{number:0100}")]
        *_, last = services.McpStub(channel).CallTool(request, metadata=filler, timeout=60 + number)
    print(last.result.json.decode())
