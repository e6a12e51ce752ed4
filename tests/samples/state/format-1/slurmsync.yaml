brake_minimum: 2
brake_percent: 0
metrics_file: metrics.prom
nodesets:
  n:
    recovery: restart
orphan_grace: 2m
repairs_file: repairs.json
rest_after: 2
