"""Networks and their noise layers."""
