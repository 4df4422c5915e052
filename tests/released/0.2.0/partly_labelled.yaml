name: "partly_labelled"
description: "Fitted 2 states to 10 sequences (600 steps) by Baum-Welch with the labelled steps held fixed, pseudocount 0.01. Converged after 9 iterations. Log-likelihood -5037.928997."
fitted:
  method: "partly labelled"
  sequences: 10
  steps: 600
  pseudocount: 0.01
  log_likelihood: -5037.928997267699
  digest: "69d6fafc32ae8d448719163ae09399bc"
  seed: 0
  folds: 3
  held_out:
    accuracy: 0.975
    low: 0.5145795699746942
    high: 1
states: ["empty", "occupied"]
initial: [0.6996007984031937, 0.30039920159680633]
transition:
  - [0.8756397691677, 0.12436023083230008]
  - [0.11860988629536064, 0.8813901137046394]
channels:
  - name: "door"
    symbols: ["open", "shut", "<unk>"]
    unknown: "<unk>"
    emission:
      - [0.05223498686738482, 0.94773200708141, 0.000033006051205077554]
      - [0.6435665044557739, 0.3563998351727152, 0.000033660371510962815]
  - name: "light"
    gaussian:
      mean: [32.70152581079972, 166.51303126606453]
      sd: [91.06812930987667, 72.73391380761569]
  - name: "calls"
    poisson:
      rate: [1.7530300209571716, 3.955253020840175]
