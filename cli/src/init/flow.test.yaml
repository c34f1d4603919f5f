# `convoke test .` runs these. The model's replies are those of offline.json.
- name: an order is looked up before the answer
  input: { message: Where is order A-17? }
  expect:
    output: { content: "Order A-17 has shipped, and arrives on Friday." }
    calls: { find_order: 1 }

- name: a lookup that fails is told to the model
  input: { message: Where is order A-17? }
  stubs: { find_order: { $error: the database is down } }
  replies:
    - { last: database is down, reply: Please ask again later. }
    - { tools: [{ name: find_order, arguments: { id: A-17 } }] }
  expect:
    output: { content: Please ask again later. }
