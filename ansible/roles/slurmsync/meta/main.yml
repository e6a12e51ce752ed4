---
galaxy_info:
  standalone: false
  description: Installs and schedules slurmsync in place of the cluster's own script
dependencies: []
