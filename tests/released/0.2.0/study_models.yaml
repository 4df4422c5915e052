scenarios:
  - name: "weights"
    states: ["S1", "S2"]
    initial: [0.5, 0.5]
    symbols: ["E1", "E2", "E3"]
    emission:
      - [0.6, 0.3, 0.1]
      - [0.25, 0.25, 0.5]
    as_written:
      - [6.0, 3.0, 1.0]
      - [1.0, 1.0, 2.0]
    cosine:
      over: "columns"
      entries: "as-written"
      order: "lexical"
  - name: "2x3#1"
    states: ["S1", "S2"]
    initial: [0.5, 0.5]
    transition:
      - [0.9297868014828878, 0.07021319851711218]
      - [0.7306709327520571, 0.2693290672479429]
    symbols: ["E1", "E2", "E3"]
    emission:
      - [0.6492479126104653, 0.3418315207780989, 0.008920566611435842]
      - [0.33304392100684027, 0.27318839609537615, 0.3937676828977836]
    family:
      states: 2
      symbols: 3
      concentration: 0.5
      transitions: "dirichlet"
