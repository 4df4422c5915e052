description: What it costs to decide in real time. Lag 0 is filtering; Viterbi waits for the whole sequence.
scenarios: ../scenarios/casino.yaml
sweep: {decoder: [viterbi, posterior], lag: [0, 1, 2, 3, 5, 10, 20]}
predictors: []
trials: 20000
length: 300
