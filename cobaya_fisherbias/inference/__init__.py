"""Statistics on any vector model: derivatives, Fisher matrices, fits, inversion. Knows no lensing."""
