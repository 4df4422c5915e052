name: "unlabelled"
description: "Fitted 2 states to 10 sequences (600 steps) by Baum-Welch, pseudocount 0.5. Converged after 9 iterations. Log-likelihood -5038.150772."
fitted:
  method: "baum-welch"
  sequences: 10
  steps: 600
  pseudocount: 0.5
  log_likelihood: -5038.150772408504
  digest: "e52a80ab6227db501e345b9d628b9d2b"
  seed: 3
states: ["S1", "S2"]
initial: [0.281251682512358, 0.718748317487642]
transition:
  - [0.8828612781567052, 0.11713872184329469]
  - [0.13498487238938872, 0.8650151276106113]
channels:
  - name: "door"
    symbols: ["open", "shut", "<unk>"]
    unknown: "<unk>"
    emission:
      - [0.6215723617339678, 0.37681973156334675, 0.001607906702685413]
      - [0.05038337746691266, 0.9479045088593518, 0.0017121136737354688]
  - name: "light"
    gaussian:
      mean: [165.43263561053138, 28.137560412061717]
      sd: [72.9810613321397, 88.90728969322076]
  - name: "calls"
    poisson:
      rate: [3.900261634882093, 1.717594432745477]
