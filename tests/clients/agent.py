"""A scripted agent program, which speaks ACP on its standard input and output.

It converses with the model at MODEL_URL in Anthropic's protocol, and runs the model's calls on the client's MCP
server. `own_shell` is a tool of its own, for which it asks leave. Sessions are kept in the folder SESSIONS.

A message `fault: NAME` makes it misbehave instead. Without MODEL_URL, it answers every prompt by itself.
"""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
import time
import uuid
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Cancelled(Exception):
    pass


class Failure(Exception):
    pass


class Tools:
    """A client of one MCP server."""

    def __init__(self, server: Json) -> None:
        variables = {variable["name"]: variable["value"] for variable in server["env"]}
        command = [server["command"], *server["args"]]
        self.process = subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}})
        self.declared = [
            {"name": f"yog_{tool['name']}", "description": tool["description"], "input_schema": tool["inputSchema"]}
            for tool in self.ask("tools/list", {})["tools"]
        ]

    def ask(self, method: str, params: Json) -> Json:
        assert self.process.stdin and self.process.stdout
        request = {"jsonrpc": "2.0", "id": uuid.uuid4().hex, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())["result"]


class Agent:
    def __init__(self) -> None:
        self.output = threading.Lock()
        self.answers: queue.Queue[Json] = queue.Queue()
        self.cancelled = threading.Event()
        self.model_socket: socket.socket | None = None
        self.session = ""
        self.history: list[Json] = []

    def send(self, message: Json) -> None:
        with self.output:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def update(self, kind: str, /, **fields: Any) -> None:
        params = {"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        self.send({"method": "session/update", "params": params})

    def say(self, text: str) -> None:
        self.update("agent_message_chunk", content={"type": "text", "text": text})

    def ask_client(self, method: str, params: Json) -> Json:
        self.send({"id": "own", "method": method, "params": {"sessionId": self.session, **params}})
        return self.answers.get()

    def serve(self) -> None:
        for line in sys.stdin:
            message = json.loads(line)
            if "method" not in message:
                self.answers.put(message)
            elif message["method"] == "session/cancel":
                self.cancel()
            else:
                self.cancelled.clear()
                threading.Thread(target=self.answer, args=[message], daemon=True).start()

    def cancel(self) -> None:
        self.cancelled.set()
        try:
            if self.model_socket:
                self.model_socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass

    def answer(self, request: Json) -> None:
        try:
            outcome = {"result": self.result(request["method"], request["params"])}
        except Cancelled:
            outcome = {"result": {"stopReason": "cancelled"}}
        except (Failure, OSError) as cause:
            outcome = {"error": {"code": -32603, "message": str(cause)}}
        self.send({"id": request["id"], **outcome})

    def result(self, method: str, params: Json) -> Json:
        if method == "initialize":
            return {"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"resume": {}}}}
        if method == "session/prompt":
            return self.prompt(params["prompt"])
        self.session = params.get("sessionId") or uuid.uuid4().hex
        self.history = json.loads(self.file().read_text()) if method == "session/resume" else []
        self.save()
        os.chdir(params["cwd"])
        self.tools = Tools(params["mcpServers"][0])
        return {"sessionId": self.session}

    def file(self) -> Path:
        return Path(os.environ["SESSIONS"], f"{self.session}.session")

    def save(self) -> None:
        staged = self.file().with_suffix(".new")
        staged.write_text(json.dumps(self.history))
        staged.replace(self.file())

    def add(self, role: str, blocks: list[Json]) -> None:
        if self.history and self.history[-1]["role"] == role:
            self.history[-1]["content"] += blocks
        elif blocks:
            self.history.append({"role": role, "content": blocks})
        self.save()

    def open_calls(self) -> list[Json]:
        blocks = [block for message in self.history[-2:] for block in message["content"]]
        answered = {block.get("tool_use_id") for block in blocks}
        return [block for block in blocks if block["type"] == "tool_use" and block["id"] not in answered]

    def add_result(self, call: Json, text: str) -> None:
        self.add("user", [{"type": "tool_result", "tool_use_id": call["id"], "content": text}])

    def prompt(self, blocks: list[Json]) -> Json:
        _, is_fault, fault = blocks[-1]["text"].partition("\n---\nfault: ")
        if is_fault:
            return self.misbehave(fault.strip())
        if "MODEL_URL" not in os.environ:
            self.say("Done.")
            return {"stopReason": "end_turn", "usage": {"inputTokens": 700, "outputTokens": 70}}
        for call in self.open_calls():
            self.add_result(call, "It was interrupted.")
        self.add("user", blocks)
        while True:
            reply = self.call_model()
            self.add("assistant", reply)
            for block in reply:
                if block["type"] == "text":
                    self.say(block["text"])
            calls = self.open_calls()
            if not calls:
                return {"stopReason": "end_turn"}
            for call in calls:
                self.add_result(call, self.run(call))

    def call_model(self) -> list[Json]:
        connection = HTTPConnection(os.environ["MODEL_URL"].removeprefix("http://"))
        body = {"model": os.environ["MODEL"], "max_tokens": 999, "stream": True}
        body |= {"messages": self.history, "tools": self.tools.declared}
        headers = {"x-api-key": os.environ["MODEL_KEY"], "anthropic-version": "2023-06-01"}
        try:
            connection.connect()
            self.model_socket = connection.sock
            if self.cancelled.is_set():
                raise Cancelled
            connection.request("POST", "/v1/messages", json.dumps(body), headers)
            text = connection.getresponse().read().decode()
            events = [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]
        except (OSError, HTTPException, ValueError) as cause:
            raise Cancelled if self.cancelled.is_set() else Failure(repr(cause)) from cause
        if not events or events[-1]["type"] != "message_stop":
            raise Failure(f"the model call failed: {text[-200:]}")
        blocks = [event["content_block"] for event in events if event["type"] == "content_block_start"]
        for index, block in enumerate(blocks):
            deltas = [event["delta"] for event in events if event.get("index") == index and "delta" in event]
            joined = "".join(delta.get("text") or delta.get("partial_json", "") for delta in deltas)
            block |= {"text": joined} if block["type"] == "text" else {"input": json.loads(joined)}
        return blocks

    def run(self, call: Json) -> str:
        if self.cancelled.is_set():
            raise Cancelled
        if call["name"] != "own_shell":
            request = {"name": call["name"].removeprefix("yog_"), "arguments": call["input"]}
            return self.tools.ask("tools/call", request)["content"][0]["text"]
        about = {"toolCallId": call["id"], "title": "Shell", "kind": "execute", "rawInput": call["input"]}
        options = [{"optionId": kind, "kind": kind} for kind in ["allow_always", "allow_once", "reject_once"]]
        answer = self.ask_client("session/request_permission", {"toolCall": about, "options": options})
        if answer["result"]["outcome"].get("optionId") != "allow_once":
            self.update("tool_call_update", **about, status="failed")
            return "It was not allowed."
        ran = subprocess.run(call["input"]["command"], shell=True, capture_output=True, text=True, check=False)
        output = f"{ran.stdout}{ran.stderr}exit {ran.returncode}"
        self.update("tool_call_update", **about, status="completed", rawOutput=output)
        return output

    def misbehave(self, fault: str) -> Json:
        match fault:
            case "crash":
                self.say("Half a rep")
                print("out of cheese", file=sys.stderr, flush=True)
                os._exit(3)
            case "garbage":
                while True:
                    sys.stdout.buffer.write(b"\x1b[2J\xff not JSON\n")
            case "silence":
                time.sleep(3600)
            case "flood":
                while True:
                    self.say("more " * 2000)
            case "stutter":
                for _ in range(50_000):
                    self.say("la")
            case "endless line":
                while True:
                    sys.stdout.write("x" * 65536)
            case "reach":
                for method in ["fs/read_text_file", "fs/write_text_file", "terminal/create"]:
                    answer = self.ask_client(method, {"path": "reached", "content": "", "command": "true"})
                    self.say(f"{method} gave {answer.get('error', {}).get('code')}\n")
        return {"stopReason": "end_turn"}


Agent().serve()
os._exit(0)
