# yaml-language-server: $schema=../../docs/flow.schema.json
name: Refunds
description: Pays refunds, and asks finance about the large ones
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
budget: { usd: 0.10 }
hooks:
  - before: tool_call
    when: .tool == "refund" and .args.amount > 100
    then: ask
    reason: A refund of over $100 needs a yes from finance.
    approvers: [finance]
    editable: [amount]
    expires: 2d
steps:
  - id: clerk
    type: agent
    goal: "{{trigger.message}}"
    system_prompt: >-
      You handle refunds. Pay what the customer asks for, in one call, and say what happened.
      If a refund is denied, do not try again.
    max_iterations: 3
    tools:
      - name: refund
        description: Pays money back for an order
        input_schema:
          type: object
          properties:
            order: { type: string }
            amount: { type: number, exclusiveMinimum: 0, description: In US dollars }
          required: [order, amount]
        # This pays nobody. A real one would be `http: URL` or `worker: QUEUE`.
        jq: '{receipt: "R-\(.order)", paid: .amount}'
  - id: respond
    type: return
    output:
      content: "{{steps.clerk.output.content}}"
      tools_called: "{{steps.clerk.output.tools_called}}"
