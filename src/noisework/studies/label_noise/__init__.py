"""Learning from noisy labels (Elias and Quaglia, 2020)."""
