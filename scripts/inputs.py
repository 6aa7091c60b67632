"""The inputs that the scripts share: the shipped examples, on published data where a folder of it is given."""

import argparse
import os
from pathlib import Path

from cobaya.yaml import yaml_load_file

ROOT = Path(__file__).resolve().parent.parent
TWO_POINT = "cobaya_fisherbias.TwoPoint"
# Below the folder `data` of FISHERBIAS_REFERENCE_DATA.
FILES = {
    "roman_fourier": "roman-dc1-fourier/dc1.dataset",
    "roman_real": "roman-dc1-real/dc1.dataset",
    "des_y1": "des-y1-sacc/legacy_sacc_data.fits",
    "kids1000": "kids1000-xipm/*.fits",
}


def data_path(pattern):
    """A published file, or the prefix of a chain."""
    if "FISHERBIAS_REFERENCE_DATA" not in os.environ:
        raise SystemExit("This needs published data. Set FISHERBIAS_REFERENCE_DATA as in docs/accuracy.md.")
    folder = Path(os.environ["FISHERBIAS_REFERENCE_DATA"]).resolve() / "data"
    return str(next(folder.glob(pattern), folder / pattern))


def planck_chain():
    return data_path("chains-cobaya-planck/compare_devel_drag")


def example(name, params=None, **options):
    """A file of yaml/, with some parameters and some options of its likelihood replaced."""
    info = yaml_load_file(str(ROOT / "yaml" / f"{name}.yaml"))
    info["likelihood"][TWO_POINT].update(options)
    info["params"].update(params or {})
    return info


def with_dc1(name, dataset, **options):
    """A Roman example on a Data Challenge 1 `.dataset`, whose own mask replaces the example's cuts."""
    return example(name, data=str(dataset), cuts=None, **options)


def published(name, **options):
    """An example on its published data."""
    path = data_path(FILES[name])
    return with_dc1(name, path, **options) if "roman" in name else example(name, data=path, **options)


def case(name):
    """An input from the folder `cases` of the reference data."""
    folder = Path(data_path("cases")).parent.parent
    info = yaml_load_file(str(folder / "cases" / f"{name}.yaml"))
    for like in info["likelihood"].values():
        like.update({key: str(folder / like[key]) for key in ("data", "cuts") if isinstance(like.get(key), str)})
    return info


def flat(low, ref, high, **more):
    return {"prior": {"min": low, "max": high}, "ref": ref, **more}


def on_surrogate(info, prefix, n_eff):
    """The input as docs/sampling.md recommends it for a posterior."""
    theory = {"cobaya_fisherbias.Surrogate": {**info["theory"]["camb"], "output": str(prefix)}}
    sampler = {"cobaya_fisherbias.Nautilus": {"n_eff": n_eff, "seed": 1}}
    return info | {"theory": theory, "sampler": sampler, "output": str(prefix)}


def run_parts(description, parts):
    """Call the functions named on the command line, or all of them."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)} (default: all)")
    names = parser.parse_args().parts or list(by_name)
    if unknown := set(names) - set(by_name):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(by_name)}")
    for name in names:
        print(f"\n## {name}: {by_name[name].__doc__}\n", flush=True)
        by_name[name]()
