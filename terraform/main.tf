locals {
  labels = merge(var.labels, { ghpc_module = "slurmsync", ghpc_role = "monitoring" })

  installs    = var.bundle != null
  bucket_path = split("/", trimsuffix(trimprefix(coalesce(var.gcs_bucket_path, "gs://"), "gs://"), "/"))
  bucket      = local.bucket_path[0]
  folders     = slice(local.bucket_path, 1, length(local.bucket_path))

  # The script lies in this folder, since the Toolkit copies nothing else into a deployment.
  script = one([
    for object in google_storage_bucket_object.bundle : replace(
      replace(file("${path.module}/startup.sh"), "/(?m)^BUNDLE=.*/", "BUNDLE=gs://${object.bucket}/${object.name}"),
      "/(?m)^TIME_LIMIT=.*/", "TIME_LIMIT=${var.install_seconds}"
    )
  ])
}

# The name holds no checksum, so that a new bundle leaves the hosts' start-up scripts as they are.
resource "google_storage_bucket_object" "bundle" {
  count = local.installs ? 1 : 0

  bucket       = local.bucket
  name         = join("/", concat(local.folders, ["slurmsync-${var.slurm_cluster_name}.tar.gz"]))
  source       = var.bundle
  content_type = "application/gzip"

  lifecycle {
    precondition {
      condition     = var.gcs_bucket_path != null
      error_message = "Set gcs_bucket_path, to say where the bundle goes."
    }
  }
}

# By count, since the address of an account that the same blueprint makes is unknown in the plan.
resource "google_project_iam_member" "log_writer" {
  count = length(var.grant_roles_to)

  project = var.project_id
  role    = "roles/logging.logWriter"
  member  = "serviceAccount:${var.grant_roles_to[count.index]}"
}

resource "google_project_iam_member" "metric_writer" {
  count = length(var.grant_roles_to)

  project = var.project_id
  role    = "roles/monitoring.metricWriter"
  member  = "serviceAccount:${var.grant_roles_to[count.index]}"
}

resource "google_storage_bucket_iam_member" "bundle_reader" {
  count = local.installs ? length(var.grant_roles_to) : 0

  bucket = google_storage_bucket_object.bundle[0].bucket
  role   = "roles/storage.objectViewer"
  member = "serviceAccount:${var.grant_roles_to[count.index]}"
}
