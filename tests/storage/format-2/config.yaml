input:
  time: t
  unit: u
faults:
  settle: 5min
daemon:
  retention: 3h
scorers:
  pca:
    type: pca
    components: 2
    columns: &id001
    - x0
    - x1
    - x2
    - x3
    - x4
    - x5
  dpca:
    type: pca
    lags: 2
    components: 4
    columns: *id001
  cva:
    type: cva
    columns: *id001
  residual:
    type: residual
    columns: *id001
  likelihood_ratio:
    type: likelihood_ratio
    columns: *id001
  dbscan_logistic:
    type: dbscan_logistic
    columns: *id001
defaults:
  constraints:
  - metric: far
    max: 1%
  - metric: mar
    max: 10%
    per: fault_window
  window: 100
monitors:
  residual.score:
    threshold: 1
  x2:
    threshold: 3
    window: 2h
