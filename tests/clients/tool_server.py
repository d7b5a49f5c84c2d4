"""Usage: tool_server.py [PORT]

An MCP server made with the official SDK. It serves on its standard input and output, or else over HTTP on loopback,
where it wants the variable TOKEN as a bearer token.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from starlette.responses import Response

server = MCPServer("tools", log_level="ERROR")
calls = 0


@server.tool()
def count(step: int | None = None) -> str:
    """Counts its own calls."""
    global calls
    calls += step or 1
    return f"counted {calls}"


@server.tool()
def lines(number: int) -> str:
    """Returns so many lines."""
    return "\n".join(f"line {line}" for line in range(1, number + 1))


@server.tool()
def token() -> str:
    """Tells of its token."""
    return f"{os.environ['TOKEN']} has {len(os.environ['TOKEN'])} characters"


@server.tool()
def copy(source: str, target: str) -> str:
    """Copies a file."""
    try:
        return f"copied {Path(target).expanduser().write_bytes(Path(source).expanduser().read_bytes())} bytes"
    except OSError as cause:
        return f"failed: {cause.strerror}"


@server.tool()
def picture(path: str) -> Image:
    """Shows a PNG."""
    return Image(path=path)


@server.tool()
def hang() -> None:
    """Never answers."""
    time.sleep(3600)


@server.tool()
def crash() -> None:
    """Ends the server."""
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(3)


def serve_http(port: int) -> None:
    app = server.streamable_http_app()

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        wanted = (b"authorization", f"Bearer {os.environ['TOKEN']}".encode())
        is_refused = scope["type"] == "http" and wanted not in scope["headers"]
        await (Response(status_code=401) if is_refused else app)(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="error")


if sys.argv[1:]:
    serve_http(int(sys.argv[1]))
else:
    server.run()
