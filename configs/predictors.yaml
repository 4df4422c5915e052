description: Four predictors on random models with six kinds of transitions, for both decoders.
random:
  count: 30
  states: [3, 6, 12]
  transitions: [uniform, dirichlet, sticky, ring, left-to-right, sparse]
sweep: {decoder: [viterbi, posterior]}
predictors: [cosine, switching, chain-cosine, chain-cosine-posterior]
trials: 300
length: 100
seed: 2718
figure: {panels: [errors, agreement]}
