"""Co-adaptation measured by pairwise ablation (Ioannou, 2017)."""
