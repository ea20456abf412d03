"""An MCP server whose tool `numbers` answers with 6 MB of them. It speaks on stdio, or with the
argument `json` or `events` on a port, which it prints."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


def answer(request):
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "large", "version": "1"}},
        "tools/list": {"tools": [{"name": "numbers", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "counted"}], "structuredContent": {"all": [0] * 3_000_000}},
    }.get(request["method"], {})
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}, separators=(",", ":"))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_known = request["method"] == "initialize" or self.headers["Mcp-Session-Id"] == "one"
        if not is_known or self.headers["X-Key"] != "dummy" or "text/event-stream" not in self.headers["Accept"]:
            return self.send_error(400)
        is_json = sys.argv[1] == "json"
        self.send_response(200 if "id" in request else 202)
        self.send_header("Mcp-Session-Id", "one")
        self.send_header("Content-Type", "application/json" if is_json else "text/event-stream")
        self.end_headers()
        if "id" in request:
            self.wfile.write((answer(request) if is_json else f"data: {answer(request)}\n\n").encode())


if sys.argv[1:]:
    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(answer(request), flush=True)
