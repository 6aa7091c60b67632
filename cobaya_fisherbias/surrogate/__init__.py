"""A quick stand-in for CAMB: the emulator, its training and checks, and the Cobaya theory."""
