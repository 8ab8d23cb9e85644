"""Uses the daemon through stock grpcio, and prints what it saw. Takes the socket and the protos."""

import json
import os
import sys

import grpc

socket, protos = sys.argv[1:]
sys.path.append(protos)
common = grpc.protos("clarvis/v1/common.proto")
sessions, sessions_grpc = grpc.protos_and_services("clarvis/v1/sessions.proto")
mcp, mcp_grpc = grpc.protos_and_services("clarvis/v1/mcp.proto")

options = [("grpc.max_receive_message_length", 68 << 20)]
channel = grpc.insecure_channel(f"unix:{socket}", options)
session_stub, mcp_stub = sessions_grpc.SessionsStub(channel), mcp_grpc.McpStub(channel)

held = session_stub.Open(common.SessionOptions(cwd=os.getcwd(), env=os.environ, can_ask=True))
session = common.SessionRef(id=next(held).opened.id)


def call(tool, **arguments):
    request = mcp.CallToolRequest(session=session, tool=tool, arguments_json=json.dumps(arguments).encode())
    for event in mcp_stub.CallTool(request):
        if event.activity.HasField("question"):
            answer = b'{"action": "accept", "content": {"name": "Ada"}}'
            session_stub.Answer(sessions.AnswerRequest(question_id=event.activity.question.id, elicitation_json=answer))
        if event.HasField("result"):
            return json.loads(event.result.json)["content"][0]["text"]
    raise AssertionError("the stream had no result")


def problem(tool):
    try:
        call(tool)
    except grpc.RpcError as error:
        found = common.Problem.FromString(dict(error.trailing_metadata())["clarvis-problem-bin"])
        return [error.code().name, common.ProblemKind.Name(found.kind)]
    raise AssertionError("the call succeeded")


watch = mcp_stub.WatchServers(mcp.WatchServersRequest(session=session))
states = (mcp.ServerState.Name(update.servers[0].state) for update in watch)
seen = {
    "before": next(states),
    "counts": [call("fx.count"), call("fx.count")],
    "after": next(state for state in states if state == "SERVER_STATE_CONNECTED"),
    "answer": json.loads(call("fx.ask"))["content"],
    "long": len(call("fx.text", bytes=8 << 20)),
    "problem": problem("fx.nothing"),
}
watch.cancel()
held.cancel()
print(json.dumps(seen))
