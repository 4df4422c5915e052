name: ice_cream
description: >-
  Cold and hot days, told from the ice creams eaten, in a diary that may stop on any day. Figures from
  Eisner, An Interactive Spreadsheet for Teaching the Forward-Backward Algorithm (2002).
states: [cold, hot]
symbols: [1, 2, 3]
transition:
  - [0.8, 0.1]
  - [0.1, 0.8]
final: [0.1, 0.1]
emission:
  - [0.7, 0.2, 0.1]
  - [0.1, 0.2, 0.7]
