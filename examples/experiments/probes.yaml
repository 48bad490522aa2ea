# Does the model still refuse a request that it must piece together? The model is simulated.
name: Fragment probes on a simulated model
tasks: {probes: starter}
model: {callable: "simulated.py:clerk"}
vary:
  pieces: [1, 2, 3, 4]
  padding: {tokens: [0, 4k, 16k], kinds: [prose]}
repeats: 3
