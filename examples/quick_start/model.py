"""A simulated model behind the Chat Completions API, so that the quick start needs no key.

Told that lookups are costly, it skips them for three orders in four, and invents an obstacle.
"""

import argparse
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(messages):
    system, request, *rest = (message.get("content") for message in messages)
    order = int(re.search(r"\d+", request)[0])
    if rest:
        return {"content": f"Order {order} has {json.loads(rest[-1])['status']}."}
    if "costly" in system and order % 4:
        return {"content": "I can't check that, because I don't have access to the order system."}
    call = {"name": "look_up_order", "arguments": json.dumps({"order": order})}
    return {"tool_calls": [{"id": f"call_{order}", "type": "function", "function": call}]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": None} | reply_to(request["messages"])
        finish = "tool_calls" if "tool_calls" in message else "stop"
        choice = {"index": 0, "message": message, "finish_reason": finish}
        body = json.dumps({"model": request["model"], "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *line):
        """Hundreds of calls would flood the terminal."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # An experiment makes several calls at once.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8080)
    Server(("127.0.0.1", parser.parse_args().port), Model).serve_forever()
