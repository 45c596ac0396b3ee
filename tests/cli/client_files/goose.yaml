GOOSE_PROVIDER: any
extensions:
  developer:
    enabled: true
    name: developer
    type: builtin
  notes:
    enabled: true
    name: notes
    type: streamable_http
    uri: https://notes.example.com/mcp
    description: null
    envs:
      TEAM: red
    env_keys:
      - NOTES_TOKEN
    headers:
      Authorization: Bearer ${NOTES_TOKEN}
      X-Team: ${TEAM}
    available_tools: []
