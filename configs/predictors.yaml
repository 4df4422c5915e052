description: Four predictors on random models, as states are added and the chain grows stickier.
random: {count: 100, states: [2, 3, 4, 8, 16]}
sweep: {stay: [0.5, 0.7, 0.8, 0.9, 0.99]}
predictors: [cosine, bhattacharyya, each-position-alone, switching]
trials: 300
length: 100
