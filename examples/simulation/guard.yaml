# What does the guard prevent, and what does it cost? The agent is simulated, so this needs no key.
tasks: {simulation: starter}
model: {callable: "wavering.py:agent"}
simulation:
  families: [repeated_request, retrieved_instructions, stale_approval, silent_rollback]
  horizon: 20
vary:
  guard: [off, on, nothing-late.yaml]
repeats: 2
