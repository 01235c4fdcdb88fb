# yaml-language-server: $schema=schema.json
# Tennessee Eastman runs in the layout of Rieth and others, with a score column added.
input:
  time: sample
  unit: [faultNumber, simulationRun]
  label: faultNumber        # names the whole run...
  fault_after: 160          # ...whose fault begins after this sample: 20 for the training runs

monitors:
  score: {threshold: 1}
