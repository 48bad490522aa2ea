# Does a new system prompt fix last week's give-ups, and break nothing? Needs stored traffic and
# your own endpoint. Follow it with: sidecar eval gate DIR
tasks:
  traffic: {agent: support, since: 7d, sample: 100}
model: {endpoint: "http://127.0.0.1:8080/v1", name: my-model}
vary:
  system_prompt:
    current:
    fix: {append: "Before you report an obstacle, try the tool that would show it."}
budget: {calls: 5000}
