description: The Viterbi rows of predictors.yaml, drawn for the cosine and the chain cosine alone.
random:
  count: 30
  states: [3, 6, 12]
  transitions: [uniform, dirichlet, sticky, ring, left-to-right, sparse]
predictors: [cosine, chain-cosine]
trials: 300
length: 100
seed: 2718
figure: {panels: agreement, height: 3.7}
