# yaml-language-server: $schema=.flow.schema.json
name: "PROJECT"
description: Tells customers where their orders are
a2a: { enabled: true } # `convoke serve` makes it an agent at /a2a/PROJECT
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna] # the first that has a key
budget: { usd: 0.10, model_calls: 10 }
steps:
  - id: help
    type: agent
    goal: "{{trigger.message}}"
    memory: true # it knows the earlier turns of a conversation: try `convoke chat PROJECT`
    stream: true # the caller sees its words as they are written
    system_prompt: You help customers with their orders. Look an order up before you answer.
    tools:
      - name: find_order
        description: Gives an order's status
        input_schema:
          type: object
          properties: { id: { type: string } }
          required: [id]
        # To ask a service of your own, put `http: URL` in its place.
        jq: '{"A-17": {status: "shipped", arrives: "Friday"}}[.id] // {status: "unknown"}'
  - id: answer
    type: return
    output: "{{steps.help.output.content}}"
