"""A scripted model on loopback, in the four dialects that the presets speak."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Shell(NamedTuple):
    """A reply that calls the agent's tool for running a command."""

    command: str


class Tool(NamedTuple):
    name: str
    arguments: dict


class Fault(NamedTuple):
    status: int
    type: str
    message: str


class Model(ThreadingHTTPServer):
    """Sends the replies of `script` in turn, and the last one from then on."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.script = []
        self.requests = []
        self.paths = []
        self.credentials = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self, request):
        self.requests.append(request)
        return self.script[min(len(self.requests), len(self.script)) - 1]


def offered_tools(request):
    """The names of the tools in a request, however its dialect declares them."""
    names = re.findall(r"declare const tools: \{ (\w+)", request)  # Codex's, for use in scripts
    for deferred in re.findall(r"deferred tools are.*?:\\n(.*?)\\n\\n", request):  # Claude Code's
        names += deferred.split("\\n")

    def collect(table):
        for key in ("tools", "functionDeclarations"):
            if isinstance(table.get(key), list):
                names.extend(t.get("name") or t.get("type") or ",".join(t) for t in table[key])
        return table

    json.loads(request, object_hook=collect)
    return names


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        self.server.paths.append(self.path)

    def do_GET(self):
        self._send(426 if self.headers["Upgrade"] else 404, "{}")  # No WebSocket here.

    def do_POST(self):
        request = self.rfile.read(int(self.headers["Content-Length"])).decode(errors="replace")
        dialect = _DIALECTS.get(self.path.partition("?")[0].replace(":", "/").rpartition("/")[2])
        if dialect is None:
            return self._send(404, "{}")
        keys = map(self.headers.get, ("x-api-key", "x-goog-api-key", "Authorization"))
        self.server.credentials.add(next(filter(None, keys), None))
        reply = self.server.reply(request)
        if isinstance(reply, Fault):
            error = {"type": reply.type, "message": reply.message, "code": reply.status}
            return self._send(reply.status, json.dumps({"type": "error", "error": error}))
        if isinstance(reply, Shell) and '"name":"bash"' in request:  # opencode's name for the tool
            reply = Tool("bash", {"command": reply.command, "description": "Run it"})
        body = dialect(reply, f"id_{len(self.server.requests)}")
        if isinstance(body, dict):
            return self._send(200, json.dumps(body))
        stream = "".join(map(_server_sent_event, body))
        return self._send(200, stream, "text/event-stream")

    def _send(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


def _server_sent_event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _messages(reply, name):
    if isinstance(reply, Shell):
        reply = Tool("Bash", {"command": reply.command})
    if isinstance(reply, Tool):
        block = {"type": "tool_use", "id": name, "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    usage = {"input_tokens": 1000, "output_tokens": 100}
    message = {"id": name, "type": "message", "role": "assistant", "content": [], "usage": usage}
    stop = {"stop_reason": "tool_use" if isinstance(reply, Tool) else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"model": "claude-sonnet-4-5"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(reply, name):
    if isinstance(reply, Shell):
        call = {"name": "exec_command", "arguments": json.dumps({"cmd": reply.command})}
        item = {"type": "function_call", "call_id": name, **call}
    else:
        content = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "id": name, "role": "assistant", "content": content}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    return [
        {"type": "response.created", "response": {"id": name}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name, "usage": usage}},
    ]


def _completions(reply, name):
    message = {"role": "assistant", "content": reply}
    return {
        "id": name,
        "object": "chat.completion",
        "model": "gpt-4o",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    }


def _contents(reply, _):
    part = {"text": reply}
    if isinstance(reply, Shell):
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": reply.command}}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
    return [{"candidates": [candidate], "usageMetadata": usage}]


_DIALECTS = {
    "messages": _messages,
    "responses": _responses,
    "completions": _completions,
    "streamGenerateContent": _contents,
}
