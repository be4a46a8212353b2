"""The naive path on the CPU: plain NumPy, which everything else is checked against."""
