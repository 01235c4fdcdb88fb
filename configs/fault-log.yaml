# yaml-language-server: $schema=schema.json
# Several units, with the ground truth in a maintenance log instead of a label column.
input:
  time: timestamp
  unit: line
  timezone: Europe/Berlin
faults:
  file: faults.csv
  recovery: 30min           # alarms that linger after a fault are not false

defaults:
  window: 8h
  constraints:
    - {metric: far, max: 1%}
    - {metric: mar, max: 10%, per: fault_window, grace: 10min}

monitors:
  leak:
    score: mass_balance
    threshold: 4.5
    on_delay: 3
    deadband: 0.5
    detects: ["leak*"]
    constraints:
      - {metric: far, max: 0.1%, window: 7d}
      - {metric: delay, max: 15min}
  health:
    threshold: 0.6
    alarm_when: below
  "FIC-*": {threshold: 3}   # one monitor for each matching column
