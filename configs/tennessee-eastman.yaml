# yaml-language-server: $schema=schema.json
# PCA's T2 and Q on the 22 Tennessee Eastman test runs, one row to a sample:
#   run,time,fault,T2,Q
# Each threshold is the tenth-highest score of the fault-free run, as in Russell, Chiang and
# Braatz (2000).
input:
  time: time
  unit: run
  label: fault

defaults:
  constraints:
    - {metric: far, max: 1%}
    - {metric: mar, max: 10%, per: fault}

monitors:
  T2: {threshold: 28.9071}
  Q: {threshold: 50.8293}
