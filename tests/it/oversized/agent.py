"""An ACP agent whose prompt is a JSON list of messages to send. In them, "NUMBERS" stands for
6 MB of numbers and "TEXT" for as much text. It ends by saying what its requests were answered."""

import json
import sys

LARGE = {'"NUMBERS"': "[" + "0," * 3_000_000 + "0]", '"TEXT"': '"' + "x" * 6_000_000 + '"'}
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ["allow_once", "reject_once"]]


def send(**message):
    line = json.dumps({"jsonrpc": "2.0", **message})
    for name, value in LARGE.items():
        line = line.replace(name, value)
    print(line, flush=True)


def update(body):
    send(method="session/update", params={"sessionId": "s", "update": body})


def turn(steps):
    answers = ["done"]
    for step in steps:
        if "sessionUpdate" in step:
            update(step)
            continue
        params = {"sessionId": "s", "toolCall": step, "options": OPTIONS}
        send(id="ask", method="session/request_permission", params=params)
        answers.append(json.loads(input())["result"]["outcome"].get("optionId", "cancelled"))
    text = {"type": "text", "text": " ".join(answers)}
    update({"sessionUpdate": "agent_message_chunk", "content": text})


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "session/prompt":
        turn(json.loads(request["params"]["prompt"][0]["text"]))
    result = {
        "initialize": {"protocolVersion": 1},
        "session/new": {"sessionId": "s"},
        "session/prompt": {"stopReason": "end_turn"},
    }.get(request["method"], {})
    if "id" in request:
        send(id=request["id"], result=result)
