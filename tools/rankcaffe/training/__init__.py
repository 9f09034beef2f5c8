"""Make runs, and train them."""
