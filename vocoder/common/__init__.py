"""What every layer may use: array types and folders."""
