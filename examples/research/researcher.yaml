# yaml-language-server: $schema=../../docs/flow.schema.json
description: Stands in for a remote research agent
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
a2a: { enabled: true }
steps:
  - { id: answer, type: llm_call, prompt: "Answer in one sentence: {{trigger.message}}" }
