"""An MCP server, on standard input and output."""

import library
from mcp.server.mcpserver import MCPServer

server = MCPServer("holds")
server.tool()(library.cancel_hold)
server.run()
