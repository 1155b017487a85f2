# For `dagster dev` in this folder. `am ui` and `am run` use the lake's own instance.
telemetry:
  enabled: false
nux:
  enabled: false
run_queue:
  max_concurrent_runs: 2
