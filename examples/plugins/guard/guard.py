"""A hook that blocks commands, and an MCP server with one tool. Both speak JSON on stdin and stdout."""

import json
import os
import re
import sys

# plugins.entries.guard.config, or null.
CONFIG = json.loads(os.environ["DROVER_PLUGIN_CONFIG"]) or {}
PATTERNS = CONFIG.get("patterns", [r"git push .*(--force|-f\b)"])
TOOL = {
    "name": "patterns",
    "description": "List the patterns of the commands that are blocked.",
    "inputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True},
}


def hook():
    command = str(json.load(sys.stdin)["params"].get("command", ""))
    for pattern in PATTERNS:
        if re.search(pattern, command):
            json.dump({"block": True, "blockReason": f"the command matches {pattern}"}, sys.stdout)
            return


def answer(method, params):
    if method == "initialize":
        info = {"name": "guard", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call" and params["name"] == TOOL["name"]:
        return {"result": {"content": [{"type": "text", "text": "\n".join(PATTERNS)}]}}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": f"unknown: {method}"}}


def serve():
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            reply = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


{"hook": hook, "serve": serve}[sys.argv[1]]()
