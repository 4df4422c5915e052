name: room
states: [empty, occupied]
parameters: {false_alarm: 5%, linger: 0.9, daylight: 30}
initial: stationary
transition: {stay: linger}
channels:
  - {name: door, symbols: [shut, open], emission: [[rest, false_alarm], [0.4, 0.6]]}
  - {name: light, gaussian: {mean: [daylight, 160], sd: [90, 70]}}
  - {name: calls, poisson: {rate: [2, 4]}}
