"""`predict`: the model at the fiducial point."""
