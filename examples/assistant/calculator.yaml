# yaml-language-server: $schema=../../docs/flow.schema.json
name: Calculator
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
steps:
  - id: solve
    type: agent
    goal: "{{trigger.message}}"
    system_prompt: You are a calculator. Use a tool for every operation, then state the result.
    tools: [sum_numbers, subtract_numbers, multiply_numbers, divide_numbers, power, square_root]
  - id: answer
    type: return
    output: "{{steps.solve.output.content}}"
