"""Kinds of corruption in dropout (Racine and Coletti, 2014)."""
