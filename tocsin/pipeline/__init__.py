"""The steps from parsed records to alerts, in order in `batch_steps`, and table maintenance."""
