# Running totals, and a person for large amounts. Copy this file and put in your tools' names.
description: Payments stay small, are not repeated, and add up to a limit in one conversation.
version: 1

rules:
  # A call without an amount is an error for this rule, and `on_error` sends it to a person too.
  - id: large-payment
    tools: &payments ["*refund*", "*payment*", "pay", "pay_*", "send_money", "transfer_funds"]
    when: is_write && number(args.amount) > 500
    action: hold
    on_error: hold
    message: A payment over 500 needs a person's approval.

  # `total` includes the call under check, so splitting a payment doesn't get round it.
  - id: conversation-total
    tools: *payments
    when: is_write && total(tool, "amount") > 2000
    message: Payments in one conversation may add up to 2,000.

  - id: repeated-payment
    tools: *payments
    when: is_write && count(tool, args) > 1
    action: hold
    message: This same payment was already made.
