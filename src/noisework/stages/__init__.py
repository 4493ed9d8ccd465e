"""One entry point a rule: read the parents, call a method, write the outputs."""
