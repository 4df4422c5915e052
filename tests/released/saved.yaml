name: "a: [1, 2]"
description: "Two \"channels\""
states: ["no", "rest", "雨\u2028😀"]
groups: {"null": ["no", "rest"]}
initial: [0.2, 0.3, 0.5]
transition:
  - [0.3333333333333333, 0.6666666666666666, 0.0]
  - [1e-300, 0.5, 0.5]
  - [0.0, 0.0, 1.0]
channels:
  - name: "p"
    symbols: ["01", "null"]
    unknown: "null"
    emission:
      - [0.1, 0.9]
      - [0.5, 0.5]
      - [1.0, 0.0]
  - name: "q"
    symbols: ["#", "\""]
    emission:
      - [0.7, 0.3]
      - [0.14285714285714285, 0.8571428571428571]
      - [0.0, 1.0]
