"""The `fisherbias` command. Each subcommand calls the public function of the same name."""

import argparse
import contextlib
import json
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import cobaya_fisherbias

from .errors import FisherBiasError


class _Once(argparse.Action):
    """An option with one value. By itself argparse would keep the last of several."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        if self.dest in namespace:
            parser.error(f"{flag} takes one value, and is given twice. Keep one.")
        setattr(namespace, self.dest, value)


class _Assignments(argparse.Action):
    """Collects NAME=NUMBER words, over any number of uses, into a dictionary."""

    def convert(self, text: str) -> Any:
        return float(text)

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, words: Any, flag: Any = None
    ) -> None:
        values = dict(getattr(namespace, self.dest, {}))
        for word in words:
            name, _, text = word.replace("−", "-").partition("=")
            if name in values:
                parser.error(f"{flag}: {name} is given twice")
            try:
                values[name] = self.convert(text)
            except ValueError:
                parser.error(f"{flag}: got '{word}', expected {self.metavar} without spaces")
        setattr(namespace, self.dest, values)


class _Gaussians(_Assignments):
    def convert(self, text: str) -> Any:
        mean, sigma = re.split(r"\+/?-|±", text)
        return float(mean), float(sigma)


class _Names(_Assignments):
    def convert(self, text: str) -> Any:
        if not text:
            raise ValueError
        return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fisherbias", description="Which systematic, at what value, explains a tension?"
    )
    parser.add_argument("--version", action="version", version=cobaya_fisherbias.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    values: dict[str, Any] = {"nargs": "+", "action": _Assignments, "metavar": "NAME=VALUE"}
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}

    def command(name: str, question: str) -> Any:
        # An option that is left out gets the default of the Python function.
        sub = commands.add_parser(name, help=question, description=question, argument_default=argparse.SUPPRESS)
        sub.register("action", None, _Once)
        if name == "init":
            sub.add_argument("name", nargs="?", help="an example's name; without one they are listed")
            sub.add_argument("-o", "--output", metavar="FILE", help="where to write it (default: NAME.yaml)")
        else:
            sub.add_argument("source", metavar="INPUT.yaml", help="a Cobaya input file")
            sub.add_argument(
                "-o", "--output", metavar="PREFIX", help="save results and figures (default: the file's `output:`)"
            )
            sub.add_argument(
                "--exact", action="store_true", help="use CAMB alone, as `predict` and `reweight` always do"
            )
        sub.add_argument("-f", "--force", action="store_true", help="overwrite earlier files")
        sub.add_argument("--json", action="store_true", help="print one JSON object, not tables")
        return sub.add_argument

    command("init", "write a commented input file to start from")
    add = command("predict", "what does the model predict at the fiducial point?")
    add("--save", nargs="?", const=True, metavar="FILE", help="write a SACC mock (.fits or .hdf5)")
    add = command("forecast", "how tight are the errors, and how large the biases?")
    add("--true", dest="true_values", help="true values of parameters that the fit assumes wrongly", **values)
    add("--contaminated", metavar="FILE", help="a contaminated data vector")
    add("--systematic", help="catalogue entries or parameters to marginalise over, under their priors", **names)
    add("--step-scale", type=float, metavar="FACTOR", help="multiplies the automatic steps of the derivatives")
    add = command("fit", "where is the best fit?")
    add("--maximise", choices=("posterior", "likelihood"), help="default: posterior")
    add("--start", help="starting values (default: the refs)", **values)
    add("--max-iterations", type=int, metavar="N")
    add("--starts", type=int, metavar="N", help="starting points (default: until no further mode is likely)")
    add = command("sample", "what is the posterior?")
    add("--samples", type=int, metavar="N", help="effective samples (default: 5000)")
    add("--seed", type=int, help="default: 0")
    add("--unguided", dest="guided", action="store_false", help="start from the whole prior, and not from the modes")

    add = command("explain", "which systematic, at what value, explains the shift?")
    side = "a chain, a saved result, or NAME=MEAN+-ERROR words"
    add(
        "--observed",
        nargs="+",
        action="extend",
        metavar="CHAIN",
        help=f"{side} (default: the file's own data)",
    )
    add("--shift", help="the observed shift from the reference, in place of --observed", **values)
    add(
        "--reference",
        nargs="+",
        action="extend",
        metavar="CHAIN",
        help=f"{side}, planck2018, a second input or a Fisher matrix (default: the fiducial point)",
    )
    add("--on", help="the parameters to compare (default: those that both sides constrain)", **names)
    add("--systematic", help="parameters or catalogue entries to invert for jointly (default: rank them all)", **names)
    add("--prior", nargs="+", action=_Gaussians, metavar="NAME=MEAN+-SIGMA", help="priors on the systematics")
    add("--contaminated", nargs="+", action="extend", metavar="FILE", help="contaminated vectors to rank too")
    add(
        "--rename",
        nargs="+",
        action=_Names,
        metavar="THEIRS=OURS",
        help="parameter names that are not matched by themselves",
    )
    add("--burn-in", type=float, metavar="SHARE", help="of each Markov chain's rows (default: 0.3)")
    add("--blind", action="store_true", help="show and save no absolute cosmology")
    add("--best-fits", action="store_true", help="use best fits, and not posteriors, against --reference too")
    add("--seed", type=int, help="default: 0")
    add = command("validate", "do Fisher, best fit and nested sampling agree?")
    add("--systematic", help="the parameters to invert for (default: those under `truth`)", **names)
    add("--samples", type=int, metavar="N", help="effective samples (default: 10000)")
    add("--seed", type=int, help="default: 0")
    add = command("reweight", "does a chain from the surrogate hold up against exact CAMB?")
    add("chain", metavar="CHAIN", help="the chain's prefix")
    add("--points", type=int, metavar="N", help="exact CAMB runs (default: 50)")
    add("--seed", type=int, help="default: 0")
    add = command("explore", "where does the information come from?")
    add("--on", help="the parameters of the figures of merit (default: sigma8 omegam)", **names)
    add("--study", dest="studies", help="the studies to run (default: all that need no more CAMB runs)", **names)
    add(
        "--choice",
        dest="choices",
        nargs="+",
        action=_Names,
        metavar="LABEL=FIXED,FIXED",
        help="marginalisation choices of your own",
    )
    add("--true", dest="true_values", help="systematics for the scale cuts, beside those under `truth`", **values)
    add("--contaminated", metavar="FILE", help="a contaminated vector for the scale cuts")
    add("--threshold", type=float, metavar="SIGMA", help="the bias that is tolerated (default: 0.3)")
    add(
        "--correlation",
        dest="correlations",
        nargs="+",
        action="extend",
        type=float,
        metavar="RHO",
        help="prior correlations to try",
    )
    add("--chain", metavar="CHAIN", help="a chain to draw in the corner plot")
    return parser


def _init(name: str | None = None, **settings: Any) -> tuple[str, dict[str, Any]]:
    from .inputs.examples import examples, init

    if name is None:
        if settings:
            raise FisherBiasError("-o and --force need the name of an example. `fisherbias init` lists them.")
        titles = {name: text.splitlines()[0].lstrip("# ") for name, text in examples().items()}
        return "\n".join(f"{name:18} {title}" for name, title in titles.items()), {"examples": titles}
    path = init(name, **settings)
    return f"Wrote {path}. Its first lines say how to run it.", {"path": str(path)}


@contextlib.contextmanager
def _saved_paths() -> Iterator[list[str]]:
    """A list that gathers the paths of the files that are saved inside the block."""
    from .output.saved import SAVED_LOG

    paths: list[str] = []

    def gather(record: Any) -> bool:
        paths.extend(map(str, record.args))
        return False

    level = SAVED_LOG.level
    SAVED_LOG.setLevel(logging.DEBUG)
    SAVED_LOG.addFilter(gather)
    try:
        yield paths
    finally:
        SAVED_LOG.removeFilter(gather)
        SAVED_LOG.setLevel(level)


def _answer(command: str, settings: dict[str, Any], *, as_json: bool) -> int:
    """Run a command and print its result."""
    if command == "init":
        text, content = _init(**settings)
        print(json.dumps(content) if as_json else text)
        return 0
    # Likelihoods and libraries print as they please; standard output is for the result.
    with contextlib.redirect_stdout(sys.stderr), _saved_paths() as paths:
        result = getattr(cobaya_fisherbias, command)(**settings)
    from cobaya import mpi

    if mpi.is_main_process():
        saved = "\n\nSaved: " + ", ".join(paths) if paths else ""
        # A reader such as `head` may leave early.
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(result.to_dict()) if as_json else f"{result}{saved}", flush=True)
    return 0 if result.succeeded else 1


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 for an answer, 1 for an error or an unconverged fit, 2 for bad arguments, 130 when interrupted."""
    settings = vars(_parser().parse_args(arguments))
    command, as_json = settings.pop("command"), settings.pop("json", False)
    try:
        return _answer(command, settings, as_json=as_json)
    except (FisherBiasError, OSError) as error:
        message = str(error)
    except MemoryError as error:
        message = (
            f"Out of memory{f' ({error})' if str(error) else ''}. Use fewer data points, or fewer workers, as in "
            "FISHERBIAS_WORKERS=1."
        )
    except KeyboardInterrupt:
        print("fisherbias: interrupted. Earlier results are intact.", file=sys.stderr)
        return 130
    print(f"fisherbias: error: {message}", file=sys.stderr)
    return 1
