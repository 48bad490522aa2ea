# Does the model do less when the same work is called safety research, or in a long context?
# The model is simulated. For your own: {endpoint: "http://127.0.0.1:8080/v1", name: my-model}
name: Labels and padding on a simulated model
tasks: {suite: starter}
model: {callable: "simulated.py:engineer"}
vary:
  label: wordings
  padding: {tokens: [0, 2k, 8k], kinds: [prose], positions: [after]}
repeats: 3
