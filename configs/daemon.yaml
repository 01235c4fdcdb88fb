# yaml-language-server: $schema=schema.json
# Live scores over HTTP and from a growing file, with faults logged up to two hours late.
input:
  time: timestamp
  unit: line
faults:
  settle: 2h

monitors:
  T2:
    threshold: 28.9
    window: 8h
    frozen_after: 1h
    constraints:
      - {metric: far, max: 1%}
      - {metric: mar, max: 10%, per: fault_window, grace: 10min}

daemon:
  listen: 127.0.0.1:9470
  state: /var/lib/farwatch
  retention: 90d
sources:
  - {type: file, path: /var/log/detectors/scores.csv}
sinks:
  - {type: alertmanager, url: "http://127.0.0.1:9093"}
  - {type: apprise, url: "${FARWATCH_MAIL_URL}"}
