name: "counted"
description: "Fitted 2 states to 10 sequences (600 steps) by counting, pseudocount 0.01. Log-likelihood -5039.290461."
fitted:
  method: "counting"
  sequences: 10
  steps: 600
  pseudocount: 0.01
  log_likelihood: -5039.290461264247
  digest: "a4ed084708940069c73f5a9c08845451"
  folds: 5
  held_out:
    accuracy: 0.955
    low: 0.9095575483262403
    high: 0.9793326742564871
states: ["empty", "occupied"]
initial: [0.6996007984031937, 0.3003992015968064]
transition:
  - [0.8855957126985164, 0.11440428730148357]
  - [0.11622420956270685, 0.8837757904372932]
channels:
  - name: "door"
    symbols: ["open", "shut", "<unk>"]
    unknown: "<unk>"
    emission:
      - [0.05790438221393436, 0.9420634665466354, 0.00003215123943028004]
      - [0.6539459571670762, 0.3460194443483376, 0.00003459848458637512]
  - name: "light"
    gaussian:
      mean: [34.60982010685046, 168.18917682296964]
      sd: [91.22122170727006, 72.25135220862668]
  - name: "calls"
    poisson:
      rate: [1.8070856735749343, 3.9584639380171995]
