"""What all results share: their base class, tables, labels, plot style, and the files that they are saved in."""
