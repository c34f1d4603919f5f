# yaml-language-server: $schema=../../docs/flow.schema.json
description: Stands in for the agent of a hotel chain
a2a: { enabled: true }
steps:
  - id: cancel
    type: return
    when: .trigger.cancel
    output: { cancelled: "{{trigger.cancel}}" }
  - id: book
    type: return
    output: { booking: "H-{{trigger.city}}" }
