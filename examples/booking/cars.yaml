# yaml-language-server: $schema=../../docs/flow.schema.json
description: Stands in for the agent of a car hire firm
a2a: { enabled: true }
steps:
  - id: cancel
    type: return
    when: .trigger.cancel
    output: { cancelled: "{{trigger.cancel}}" }
  - id: check
    type: jq
    program: 'if .trigger.city == "Venice" then error("there are no cars in Venice") else null end'
    retries: 0
  - id: book
    type: return
    output: { booking: "C-{{trigger.city}}" }
