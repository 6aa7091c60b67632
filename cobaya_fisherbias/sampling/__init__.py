"""`Nautilus`: nested sampling."""
