"""Reports a faulty host to Google when a drain asks for that, and resumes the node afterwards."""
