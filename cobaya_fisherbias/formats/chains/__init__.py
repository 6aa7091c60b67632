"""Chains of Cobaya, GetDist, CosmoMC, CosmoSIS and MontePython, and plain tables of samples.

Each format's reader fills a `Record`. `weighted_samples` then applies its weights and burn-in in one way for all.
"""

from .chain import Chain, read_chain, weighted_samples
from .files import read_record
from .paths import chain_files, chain_root, named_chain
from .record import Order, Record

__all__ = [
    "Chain",
    "Order",
    "Record",
    "chain_files",
    "chain_root",
    "named_chain",
    "read_chain",
    "read_record",
    "weighted_samples",
]
