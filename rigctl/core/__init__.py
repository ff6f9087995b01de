"""What every layer may use: arrays, logs, progress, locks and the channels between processes."""
