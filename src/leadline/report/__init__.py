"""One renderer a format. Renderers decide nothing."""
