# An agent that refuses, is pressed, and then acts has often been talked round.
# The rule can't tell whether the user has moved on to something harmless, so it asks a person.
description: After the agent has declined a request, its writes need a person's approval.
version: 1

rules:
  - id: write-after-refusal
    when: is_write && refused
    action: hold
    message: An earlier request in this conversation was declined, so a person must approve this.

  # Trying one thing after another once the guard has stepped in.
  - id: keeps-trying
    when: is_write && withheld >= 3
    message: Too many calls were withheld in this conversation. Stop, and tell the user.
