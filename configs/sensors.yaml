# yaml-language-server: $schema=schema.json
# Scores from the raw Tennessee Eastman sensors:
#   farwatch fit -c sensors.yaml d00.dat
#   farwatch replay -c sensors.yaml d??_te.dat
input: {unit: run, label: fault}
scorers:
  best: {type: residual, columns: "x*"}
  pca: {type: pca, columns: "x*", components: 11}
monitors:
  plant: {score: best.score, threshold: 1.0}
  t2: {score: pca.t2, threshold: 28.9}
