name: My assistant
version: 0.0.1
schema: v1
mcpServers:
  - name: Notes
    type: streamable-http
    url: https://notes.example.com/mcp
    apiKey: ${{ secrets.NOTES_TOKEN }}
    requestOptions:
      headers:
        X-Team: red
  - uses: someone/files
