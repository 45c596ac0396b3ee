version: 1.2.8
mcpServers:
  notes:
    type: streamable-http
    url: https://notes.example.com/mcp
    headers:
      Authorization: "Bearer ${NOTES_TOKEN}"
      X-Team: red
  off:
    type: websocket
    url: ws://off.example.com
