# yaml-language-server: $schema=../../docs/flow.schema.json
name: Order desk
model: [anthropic/claude-haiku-5-5, openai/gpt-6-luna]
steps:
  - id: look
    type: agent
    goal: "{{trigger.query}}"
    system_prompt: >-
      You are the order desk. Look the order up, and report what you find. If you lack its number,
      ask the customer.
    tools:
      - ask_user
      - name: find_order
        description: Gives an order's item and status
        retrieval: true
        input_schema:
          type: object
          properties: { id: { type: string, description: Such as A-1042 } }
          required: [id]
        # A table stands in for a shop. For a real one: http: "https://shop.example.com/orders"
        jq: |
          {"A-1042": {item: "desk lamp", status: "delivered 12 days ago"},
           "A-1043": {item: "monitor arm", status: "in transit"}}[.id] // error("there is no such order")
  - id: respond
    type: return
    output: { order: "{{steps.look.output.content}}" }
