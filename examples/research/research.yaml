# yaml-language-server: $schema=../../docs/flow.schema.json
description: Splits a topic into questions, asks an agent each one, and revises a report until it is good
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
budget: { usd: 2.00 }
steps:
  - id: plan
    type: llm_call
    prompt: "Split this topic into a few research questions: {{trigger.message}}"
    output_schema:
      type: object
      properties: { questions: { type: array, items: { type: string }, maxItems: 20 } }
      required: [questions]
  - id: gather
    type: for_each
    items: "{{steps.plan.output.content.questions}}"
    concurrency: 5
    need: 80%
    deadline: 10m
    steps:
      - { id: ask, type: a2a, url: /a2a/researcher, text: "{{item}}" }
  - id: polish
    type: loop
    max: 3
    until: .steps.critic.output.content.score >= 8
    steps:
      - id: draft
        type: llm_call
        prompt: |
          Write a short report on "{{trigger.message}}" from these findings: {{steps.gather.output.results[*].content}}
          Notes on the last draft, if any: {{previous.critic.output.content.notes}}
      - id: critic
        type: llm_call
        prompt: "Score this report from 1 to 10, and say what to mend: {{steps.draft.output.content}}"
        output_schema:
          type: object
          properties: { score: { type: integer }, notes: { type: string } }
          required: [score, notes]
  - id: done
    type: return
    output: { content: "{{steps.draft.output.content}}", drafts: "{{steps.polish.output.passes}}" }
