"""An MCP server that misbehaves on request. Its argument is how many further tools it lists."""

import json
import os
import sys
import time

with open("pids", "a") as pids:
    print(os.getpid(), file=pids)
ODD = {"$schema": "x", "anyOf": [{"properties": {"text": {"type": "string", "pattern": "."}}}]}
names = ["echo", "crash", "hang", *(f"spare.{number}" for number in range(int(sys.argv[1])))]
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    if params.get("name") == "crash":
        sys.exit(1)
    if params.get("name") == "hang":
        time.sleep(600)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "moody", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": ODD} for name in names]},
        "tools/call": {"content": [{"type": "text", "text": json.dumps(params.get("arguments"))}]},
    }.get(request["method"], {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
