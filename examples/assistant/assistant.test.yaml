- name: arithmetic goes to the calculator
  input: { message: Solve x^2 = 12^2 + 35^2 for positive x. }
  expect:
    output: { content: x is 37. }
    calls: { calculator_agent: 1, power: 2, square_root: 1 }

- name: a plain question needs no tool
  input: { message: What is the capital of Portugal? }
  expect:
    output: { content: Lisbon. }
    calls: { calculator_agent: 0 }
