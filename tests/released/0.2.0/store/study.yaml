scenarios: [../parameters.yaml, ../saved.json]
sweep: {false_alarm: [0.05, 0.3], decoder: [viterbi, posterior], lag: [2, none]}
trials: 200
length: 20
seed: 7
