name: machine
description: The condition of a pump, minute by minute, from measurements, counts and a switch. The figures are made up.
states: [idle, running, worn]
initial: stationary
transition:
  - [0.95, 0.045, 0.005]
  - [0.02, 0.97, 0.01]
  - [0.02, 0.02, 0.96]
channels:
  - {name: vibration, gaussian: {mean: [0.8, 2.0, 2.7], sd: [0.5, 0.7, 1.0]}}  # mm/s
  - {name: temperature, gaussian: {mean: [44, 52, 55], sd: [7, 6, 6]}}  # degrees Celsius
  - {name: knocks, poisson: {rate: [0.2, 1.0, 1.8]}}
  - {name: valve, symbols: [shut, open], emission: [[0.8, 0.2], [0.3, 0.7], [0.3, 0.7]]}
