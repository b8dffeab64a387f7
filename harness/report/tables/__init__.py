"""Results arranged into rows and columns, ready to be written in any format."""
