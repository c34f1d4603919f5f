# yaml-language-server: $schema=../../docs/flow.schema.json
description: Books a flight, a hotel and a car, or none of them
input_schema: { type: object, properties: { city: { type: string } }, required: [city] }
steps:
  - id: flight
    type: a2a
    url: /a2a/flights
    data: { city: "{{trigger.city}}" }
    undo:
      type: a2a
      url: /a2a/flights
      data: { cancel: "{{steps.flight.output.data.booking}}" }
      retries: 5
  - id: hotel
    type: a2a
    url: /a2a/hotels
    data: { city: "{{trigger.city}}" }
    undo:
      type: a2a
      url: /a2a/hotels
      data: { cancel: "{{steps.hotel.output.data.booking}}" }
      retries: 5
  - id: car
    type: a2a
    url: /a2a/cars
    data: { city: "{{trigger.city}}" }
    undo:
      type: a2a
      url: /a2a/cars
      data: { cancel: "{{steps.car.output.data.booking}}" }
      retries: 5
  - id: done
    type: return
    output:
      flight: "{{steps.flight.output.data.booking}}"
      hotel: "{{steps.hotel.output.data.booking}}"
      car: "{{steps.car.output.data.booking}}"
