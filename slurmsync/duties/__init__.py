"""What each duty reads. It is handed readers and cannot write; its plan is in core/plans."""
