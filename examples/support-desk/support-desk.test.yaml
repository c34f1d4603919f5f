- name: both desks are asked
  flow: support-desk
  input: { query: Can I still send back order A-1042? }
  expect:
    output: { content: "Yes. Your desk lamp came 12 days ago, so you have 18 days left to return it." }
    calls: { spawn_subagent: 2, find_order: 1 }
