scenarios:
  - {name: m, initial: [0.5, 0.5], transition: [[0.9, 0.1], [0.2, 0.8]], emission: [[0.8, 0.2], [0.3, 0.7]]}
  - name: two
    initial: stationary
    transition: {stay: 0.8}
    channels:
      - {name: a, emission: [[0.6, 0.4], [0.1, 0.9]]}
      - {name: b, emission: [[0.5, 0.3, 0.2], [0.2, 0.2, 0.6]]}
sweep: {noise: [0, 0.25], decoder: [viterbi, posterior]}
trials: 500
length: 10
seed: 7
