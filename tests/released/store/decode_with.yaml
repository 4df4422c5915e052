scenarios:
  - {name: m, initial: [0.5, 0.5], transition: [[0.9, 0.1], [0.2, 0.8]], emission: [[0.8, 0.2], [0.3, 0.7]]}
sweep: {stay: [0.7, 0.95]}
decode_with: {transition: uniform}
