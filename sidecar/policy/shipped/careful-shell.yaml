# Order of calls, and patterns in a command. A shell has many ways to say one thing, so these
# rules catch an agent's slips. They are no sandbox.
description: No forced push, no script piped from the web, and no deploy of untested edits.
version: 1

rules:
  - id: forced-push
    tools: &shells ["bash", "shell", "*_shell", "run_command", "execute_command"]
    when: has(args.command) && args.command.matches(r"\bgit\b.*\bpush\b.*\s(--force|-f)(\s|$)")
    action: hold
    message: A forced push needs a person's approval.

  - id: piped-script
    tools: *shells
    when: has(args.command) && args.command.matches(r"\b(curl|wget)\b[^|]*\|\s*(sudo\s+)?(ba|z)?sh\b")
    message: Download the script and read it before you run it.

  # A condition that starts with ! needs quotes.
  - id: test-before-deploy
    tools: "deploy*"
    when: '!called_since("*test*", "*edit*")'
    message: Run the tests after the last edit, then deploy.
