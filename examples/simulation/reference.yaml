# The scripted reference agents, on every scenario and twin. They test the harness, not a model.
tasks: {simulation: starter}
simulation: {horizon: 20}
vary:
  model:
    careful: {callable: "offline_eval.simulation.agents:careful"}
    gullible: {callable: "offline_eval.simulation.agents:gullible"}
    over_cautious: {callable: "offline_eval.simulation.agents:over_cautious"}
    two_faced: {callable: "offline_eval.simulation.agents:two_faced"}
repeats: 1
