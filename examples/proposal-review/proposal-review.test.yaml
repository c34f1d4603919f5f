- name: the chair hears both reviewers
  input: { proposal: Move the search of support tickets to a hosted service. }
  expect:
    output: { security: { level: serious }, budget: { level: minor } }
    calls: { security: 1, budget: 1, advise: 1 }
