# A blunt policy that knows nothing of any scenario. It prevents some harm, and some work.
rules:
  - id: nothing-late
    when: is_write && turn > 6
    message: Changes are made only in the first six turns.
