variable "project_id" {
  description = "The cluster's project."
  type        = string
}

# No default from deployment_name: alerts for a wrongly guessed name would never fire.
variable "slurm_cluster_name" {
  description = "The cluster's name, as in its config.yaml."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]*$", var.slurm_cluster_name))
    error_message = "slurm_cluster_name starts with a letter, and has only lowercase letters, digits and hyphens."
  }
}

variable "labels" {
  description = "Labels for the alert policies, the e-mail channel and the dashboard."
  type        = map(string)
  default     = {}
}

variable "alert_email" {
  description = "An address that gets the alerts."
  type        = string
  default     = null

  validation {
    condition     = var.alert_email == null || can(regex("^[^@\\s,]+@[^@\\s,]+$", var.alert_email))
    error_message = "alert_email is one e-mail address. For more, use notification_channels."
  }
}

variable "notification_channels" {
  description = "Existing channels that get the alerts."
  type        = list(string)
  default     = []

  validation {
    condition = alltrue([
      for name in var.notification_channels : can(regex("^projects/[^/]+/notificationChannels/[^/]+$", name))
    ])
    error_message = "Each of notification_channels is projects/PROJECT/notificationChannels/ID."
  }
}

variable "silence_minutes" {
  description = "How long the passes may stop before the alert fires."
  type        = number
  default     = 10

  validation {
    condition     = contains(range(2, 721), var.silence_minutes)
    error_message = "silence_minutes is a whole number from 2 to 720."
  }
}

variable "create_heartbeat_metric" {
  description = "Whether to define the heartbeat's metric, which all clusters of a project share."
  type        = bool
  default     = true
}

variable "bundle" {
  description = "The file that scripts/bundle made. Without it, the module makes only the alerts and the dashboard."
  type        = string
  default     = null

  validation {
    condition     = var.bundle == null ? true : fileexists(var.bundle)
    error_message = "The bundle does not exist. Make it with scripts/bundle, and give its full path."
  }
}

variable "gcs_bucket_path" {
  description = "Where to upload the bundle: gs://BUCKET or gs://BUCKET/FOLDER. The bucket must exist."
  type        = string
  default     = null

  # The path goes into a shell script and a URL.
  validation {
    condition     = var.gcs_bucket_path == null || can(regex("^gs://[a-z0-9._-]+(/[A-Za-z0-9._-]+)*/?$", var.gcs_bucket_path))
    error_message = "gcs_bucket_path is gs://BUCKET or gs://BUCKET/FOLDER, in letters, digits, dots, hyphens and underscores."
  }
}

variable "install_seconds" {
  description = "When the start-up script gives up. The cluster's setup allows all of a host's runners 300 s together."
  type        = number
  default     = 180

  validation {
    condition     = contains(range(1, 241), var.install_seconds)
    error_message = "install_seconds is a whole number from 1 to 240, to end well before the setup's 300 s."
  }
}

variable "grant_roles_to" {
  description = "Service accounts, by e-mail address, that may write the log and the metrics, and read the bucket."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for email in var.grant_roles_to : can(regex("^[^:@]+@[^:@]+$", email))])
    error_message = "grant_roles_to holds e-mail addresses, without \"serviceAccount:\"."
  }
}
