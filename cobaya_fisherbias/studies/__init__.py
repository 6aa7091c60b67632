"""`explore`: where a survey's information comes from, from one set of derivatives."""
