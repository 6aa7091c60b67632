"""All that relies on the insides of Cobaya, CAMB, Nautilus or FAST-PT. `tests/test_contracts.py` guards each use."""
