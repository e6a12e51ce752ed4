locals {
  runner = { type = "shell", destination = "install_slurmsync.sh", content = local.script }
}

# Each of the three waits for the grant, or a host could boot before it may read the bundle.
output "runner" {
  description = "Installs slurmsync. Append it to the runners of a startup-script module."
  value       = local.installs ? local.runner : null
  depends_on  = [google_storage_bucket_iam_member.bundle_reader]
}

output "controller_startup_script" {
  description = "The runner's script, which `use` hands to a controller that has no start-up script."
  value       = local.script
  depends_on  = [google_storage_bucket_iam_member.bundle_reader]
}

output "login_startup_script" {
  description = "The same, for the controller's login nodes."
  value       = local.script
  depends_on  = [google_storage_bucket_iam_member.bundle_reader]
}

output "dashboard_url" {
  description = "The dashboard in Google's console."
  value       = "https://console.cloud.google.com/monitoring/dashboards/builder/${basename(google_monitoring_dashboard.cluster.id)}?project=${var.project_id}"
}
