"""One module for each duty: from a situation to its steps, findings and next memory."""
