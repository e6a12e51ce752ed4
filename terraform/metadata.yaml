# The Cluster Toolkit checks that these are enabled before it deploys.
---
spec:
  requirements:
    services:
      - logging.googleapis.com
      - monitoring.googleapis.com
      - storage.googleapis.com
