locals {
  charts = [
    {
      title  = "Nodes that are up"
      filter = "${local.series_filter.nodes} AND metric.labels.state=\"up\""
      by     = "metric.labels.nodeset"
    },
    {
      title  = "Nodes that are wanted"
      filter = "${local.series_filter.nodes} AND metric.labels.state=\"wanted\""
      by     = "metric.labels.nodeset"
    },
    {
      title  = "Nodes that are out"
      filter = "${local.series_filter.nodes} AND metric.labels.state=\"out\""
      by     = "metric.labels.nodeset"
    },
    {
      title  = "Open findings"
      filter = local.series_filter.findings
      by     = "metric.labels.severity"
    },
    {
      title  = "Heartbeat"
      filter = local.series_filter.heartbeat
      by     = "resource.labels.node_id"
    },
  ]

  chart_widgets = [
    for chart in local.charts : {
      title = chart.title
      xyChart = {
        dataSets = [{
          plotType   = "LINE"
          targetAxis = "Y1"
          timeSeriesQuery = {
            timeSeriesFilter = {
              filter = chart.filter
              aggregation = {
                alignmentPeriod    = "60s"
                perSeriesAligner   = "ALIGN_MAX"
                crossSeriesReducer = "REDUCE_SUM"
                groupByFields      = [chart.by]
              }
            }
          }
        }]
      }
    }
  ]

  log_widget = {
    title     = "Findings"
    logsPanel = { filter = local.log_filter, resourceNames = ["projects/${var.project_id}"] }
  }
}

# No value here is zero or empty: Google leaves those out, and each plan would then show a change.
resource "google_monitoring_dashboard" "cluster" {
  project = var.project_id
  dashboard_json = jsonencode({
    displayName = "slurmsync on ${var.slurm_cluster_name}"
    labels      = local.labels
    gridLayout  = { columns = "2", widgets = concat(local.chart_widgets, [local.log_widget]) }
  })
}
