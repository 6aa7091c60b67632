"""`sample` and `Nautilus`: nested sampling."""
