"""Usage: assistant.py SOCKET ARG...

Starts `yog ARG...` through the official MCP client, and lets the test at SOCKET be the assistant. Each line from
there is `{}` to list the tools, or a tool's `name` and `arguments`. Each line back is the result or the error.
"""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, MCPError, StdioServerParameters


async def ask(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    try:
        result = await (client.call_tool(request["name"], request["arguments"]) if request else client.list_tools())
    except MCPError as error:
        return {"error": str(error)}
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def main(socket: str, *args: str) -> None:
    async with Client(StdioServerParameters(command="yog", args=list(args))) as client:
        reader, writer = await asyncio.open_unix_connection(socket)
        async for line in reader:
            writer.write(json.dumps(await ask(client, json.loads(line))).encode() + b"\n")
            await writer.drain()


asyncio.run(main(*sys.argv[1:]))
