- name: a large refund is paid once finance approves
  input: { message: Please refund the $240. }
  approvals: { refund: approve }
  expect:
    output: { content: "Your $240 is on its way back. The receipt is R-A-2210." }
    calls: { refund: 1 }

- name: finance may lower the amount
  input: { message: Please refund the $240. }
  approvals: { refund: { set: { amount: 120 } } }
  replies:
    - { last: '"paid":120', reply: Half is on its way back. }
    - { tools: [{ name: refund, arguments: { order: A-2210, amount: 240 } }] }
  expect:
    output: { content: Half is on its way back. }

- name: nothing is paid if nobody answers in two days
  input: { message: Please refund the $240. }
  approvals: { refund: expire }
  expect:
    calls: { refund: 0 }
