"""Works on a checkout: it is not in the wheel, and runs before anything is installed."""
