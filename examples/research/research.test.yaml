- name: a weak draft is revised
  input: { message: Heat pumps in cold climates }
  expect:
    output: { drafts: 2 }
    calls: { ask: 5, draft: 2 }

- name: four answers of five are enough
  input: { message: Heat pumps in cold climates }
  stubs:
    ask: [{ content: One. }, { content: Two. }, { content: Three. }, { content: Four. }, { $error: no sources }]
  expect: { status: completed }

- name: no report is written from too few answers
  input: { message: Heat pumps in cold climates }
  stubs:
    ask: [{ content: One. }, { content: Two. }, { content: Three. }, { $error: no sources }]
  expect:
    error: it needs 4 of its 5 items
    calls: { draft: 0 }
