# yaml-language-server: $schema=../../docs/flow.schema.json
name: Policy desk
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
steps:
  - id: read
    type: llm_call
    system_prompt: |
      You are the policy desk. Answer from this policy alone:
      Goods can be returned within 30 days of delivery. Opened software cannot be returned.
    prompt: "{{trigger.query}}"
  - id: respond
    type: return
    output: { policy: "{{steps.read.output.content}}" }
