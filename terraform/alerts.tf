locals {
  this_cluster = join(" AND ", [
    "resource.type=\"generic_node\"",
    "resource.labels.namespace=\"slurmsync\"",
    "resource.labels.node_id=\"${var.slurm_cluster_name}\"",
  ])
  log_filter = "logName=\"projects/${var.project_id}/logs/slurmsync\" AND ${local.this_cluster}"

  metric_prefix = "custom.googleapis.com/slurmsync"
  series_filter = {
    for name in ["heartbeat", "findings", "nodes"] :
    name => "metric.type=\"${local.metric_prefix}/${name}\" AND ${local.this_cluster}"
  }

  channels = concat(google_monitoring_notification_channel.email[*].name, var.notification_channels)
}

resource "google_monitoring_notification_channel" "email" {
  count = var.alert_email == null ? 0 : 1

  project      = var.project_id
  display_name = "slurmsync on ${var.slurm_cluster_name}"
  type         = "email"
  labels       = { email_address = var.alert_email }
  user_labels  = local.labels
}

resource "google_monitoring_alert_policy" "critical" {
  project               = var.project_id
  display_name          = "slurmsync on ${var.slurm_cluster_name}: a critical finding"
  combiner              = "OR"
  severity              = "CRITICAL"
  notification_channels = local.channels
  user_labels           = local.labels

  conditions {
    display_name = "A critical finding was logged"

    condition_matched_log {
      filter = "${local.log_filter} AND severity>=CRITICAL"
      # Each value alerts apart, so that one finding does not hide the next.
      label_extractors = {
        finding = "EXTRACT(jsonPayload.finding.id)"
        message = "EXTRACT(jsonPayload.message)"
      }
    }
  }

  alert_strategy {
    notification_rate_limit {
      period = "300s"
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = <<-EOT
      $${log.extracted_label.message}

      To see whether it still stands, run `slurmsync status` on the controller of ${var.slurm_cluster_name}.
    EOT
  }

  lifecycle {
    precondition {
      condition     = var.alert_email != null || length(var.notification_channels) > 0
      error_message = "Set alert_email or notification_channels, or the alerts would reach nobody."
    }
  }
}

# Monitoring refuses a policy on a metric that it does not know, and no pass has run yet.
# The other metrics are left to the passes, so that a destroy does not delete their history.
resource "google_monitoring_metric_descriptor" "heartbeat" {
  count = var.create_heartbeat_metric ? 1 : 0

  project      = var.project_id
  type         = "${local.metric_prefix}/heartbeat"
  display_name = "slurmsync heartbeat"
  description  = "1 for each minute in which a pass ran on the controller in charge."
  metric_kind  = "GAUGE"
  value_type   = "INT64"
}

resource "google_monitoring_alert_policy" "stopped" {
  depends_on = [google_monitoring_metric_descriptor.heartbeat]

  project               = var.project_id
  display_name          = "slurmsync on ${var.slurm_cluster_name}: the passes have stopped"
  combiner              = "OR"
  severity              = "CRITICAL"
  notification_channels = local.channels
  user_labels           = local.labels

  conditions {
    display_name = "No heartbeat for ${var.silence_minutes} minutes"

    condition_absent {
      filter   = local.series_filter.heartbeat
      duration = "${var.silence_minutes * 60}s"

      aggregations {
        alignment_period   = "60s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }

  documentation {
    mime_type = "text/markdown"
    content   = <<-EOT
      slurmsync on ${var.slurm_cluster_name} has sent no heartbeat for ${var.silence_minutes} minutes, so failed nodes may stay down.

      Check that the controller is running, then run `sudo slurmsync doctor` there.
    EOT
  }
}
