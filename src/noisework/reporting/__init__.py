"""Statistics, figure style, and rendering to LaTeX and HTML."""
