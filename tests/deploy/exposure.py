"""What the role leaves within reach of every user."""

_PLACES = ("/etc/cron.d", "/etc/systemd", "/opt/slurmsync", "/slurm", "/var/lib/slurmsync")


def public_files_with(host, text):
    search = ["grep", "-rlsF", "--exclude-dir=releases", text, *_PLACES]
    assert host.attempt(*search).stdout, "not even root finds it"
    return host.attempt("runuser", "-u", "nobody", "--", *search).stdout.split()
