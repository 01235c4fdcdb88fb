config: ../tennessee-eastman.yaml
tests:
  - name: a detector within its limits raises nothing
    series:
      T2: 5*500 40*2 5*500 60*100 5
      fault: 0*1002 4*100 0
    alerts: []

  - name: a fault that passes with no alarm is told
    interval: 3min
    series:
      Q: 10*30
      fault: 0*20 4*3 0*7
    alerts:
      - {event: missed, monitor: Q, fault: 4, time: 69min}
