- name: all three are booked
  input: { city: Lisbon }
  expect:
    output: { flight: F-Lisbon, hotel: H-Lisbon, car: C-Lisbon }
    calls: { "flight:undo": 0, "hotel:undo": 0 }

- name: with no car, the hotel and the flight are cancelled
  input: { city: Venice }
  expect:
    error: there are no cars in Venice
    calls: { "flight:undo": 1, "hotel:undo": 1, "car:undo": 0 }

- name: the flight is cancelled even if the hotel cannot be
  input: { city: Venice }
  stubs: { "hotel:undo": { $error: the hotel does not answer } }
  expect:
    error: the undo of hotel failed
    calls: { "flight:undo": 1 }
