# yaml-language-server: $schema=schema.json
# A historian's long export, which stores a tag's value only when it changes:
#   VarName;TimeString;VarValue;Validity
input:
  time: TimeString
  tag: VarName
  value: VarValue
  quality: {column: Validity, good: [1]}
  missing: [-9999]
  timezone: Europe/Berlin
  resample: {every: 1min, max_hold: 8h}
  label: FaultCode          # these two are tags as well
  ignore_when: {column: Mode, in: [shutdown, startup]}

monitors:
  Cooler_T2:
    threshold: 12.4
    window: 1d
    constraints: [{metric: far, max: 1%}]
