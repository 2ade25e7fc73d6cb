"""Other encoders, for which ragc has no rule or record of their own, beside their fastest peers."""
