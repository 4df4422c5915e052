name: "a: [1, 2]"
states: ["no", "01", "雨"]
groups: {"dry": ["no", "01"]}
initial: [0.5, 0.3333333333333333, 0.16666666666666666]
transition:
  - [0.8, 0.2, 0.0]
  - [0.1, 0.7, 0.2]
  - [0.3333333333333333, 1e-300, 0.6666666666666666]
channels:
  - name: "level"
    gaussian:
      mean: [-0.3333333333333333, 0.0, 2.5]
      sd: [1.0, 0.1, 3.0]
  - name: "sky"
    symbols: ["null", "1.0", "other"]
    unknown: "other"
    emission:
      - [0.7, 0.2, 0.1]
      - [0.25, 0.5, 0.25]
      - [0.0, 0.9, 0.1]
  - name: "drops"
    poisson:
      rate: [0.0, 1.5, 40.0]
