# yaml-language-server: $schema=../../docs/flow.schema.json
name: Assistant
description: Answers questions, and has a calculator do the arithmetic
a2a: { enabled: true }
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
budget: { usd: 0.10, model_calls: 30 }
steps:
  - id: assist
    type: agent
    goal: "{{trigger.message}}"
    system_prompt: >-
      You are a general assistant. Answer plain questions yourself, briefly.
      Never do arithmetic yourself: hand it to the calculator.
    tools:
      - agent: calculator
        description: Works out sums and solves equations, exactly
  - id: answer
    type: return
    output:
      content: "{{steps.assist.output.content}}"
      tools_called: "{{steps.assist.output.tools_called}}"
