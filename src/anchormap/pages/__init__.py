"""What every page shares: the shell, the styles and the drawing of figures."""
