# yaml-language-server: $schema=../../docs/flow.schema.json
name: Support desk
description: Sends each part of a request to the right specialist
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
a2a: { enabled: true }
ag_ui: { enabled: true }
budget: { usd: 0.25 } # for each turn
max_depth: 1
steps:
  - id: supervise
    type: agent
    goal: "{{trigger.query}}"
    memory: true
    stream: true
    system_prompt: >-
      You supervise a support desk. Send questions on policy to policy-desk, and those on orders to
      order-desk, both at once if need be. Then answer the customer in a sentence or two.
    tools: [spawn_subagent]
    flows: [policy-desk, order-desk]
    max_iterations: 4
  - id: respond
    type: return
    output: "{{steps.supervise.output.content}}"
