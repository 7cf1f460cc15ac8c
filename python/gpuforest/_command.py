"""The command `gpuforest deploy`."""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import psycopg

from gpuforest._composition.wrappers import raw_features, raw_names
from gpuforest._connection import connect
from gpuforest._deploy import store
from gpuforest._errors import Error, ModelWarning
from gpuforest._export import wrap
from gpuforest._files import open_model
from gpuforest._table import Table
from gpuforest._table_sample import sample_from

RUNS_CODE = "Opening a pickle runs the code in it, on this machine: use only files that you trust."


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _count(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError("it must be a whole number above 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpuforest", epilog=RUNS_CODE)
    summary = "checks a saved model against a table's rows, and stores it in the database"
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "deploy", help=summary, description=f"It {summary}. {RUNS_CODE}"
    )
    add = command.add_argument
    add("name", help="the model's name in the database")
    add("file", type=Path, help="a pickle, a joblib file, or an MLflow model's folder")
    add("--table", required=True, help="the table or view that the sample comes from")
    add("--dsn", default="", help="a connection string (default: as PGHOST and its like say)")
    add("--rows", type=_count, default=1000, help="how many rows to check (default: 1000)")
    add("--features", type=_names, metavar="A,B,...", help="columns, for a model without names")
    add("--class-labels", type=_names, metavar="A,B,...", help="names for its classes")
    add("--unknown-category", choices=["error", "missing"], help="as in gpuforest_load()")
    add("--comment", help="free text, kept with the version")
    add("--no-activate", action="store_true", help="only stage the new version")
    add("--force", action="store_true", help="activate it even if it is not compatible")
    return parser


def _feature_names(model: Any, given: list[str] | None) -> list[str]:
    if raw_features(model) is None:
        wrap(model, None)  # which says why, if it is no model at all
    if (own := raw_names(model)) and given:
        raise Error(f"the model names its features ({', '.join(own)}), so leave out --features")
    if not (names := own or given):
        raise Error("the model has no feature names; list their columns in order with --features")
    return names


def _deploy(arguments: argparse.Namespace) -> int:
    print(f"gpuforest: opening {arguments.file}. {RUNS_CODE}", file=sys.stderr)
    sys.path.append("")  # for the classes of a pipeline's own steps
    model = open_model(arguments.file)
    names = _feature_names(model, arguments.features)
    options = {
        "comment": arguments.comment,
        "feature_names": arguments.features,
        "class_labels": arguments.class_labels,
        "unknown_category": arguments.unknown_category,
    }
    with connect(arguments.dsn) as conn:
        with conn.transaction():
            table = Table(conn, arguments.table)
            sample, rows = sample_from(table, model, names, arguments.rows)
        switches = {"activate": not arguments.no_activate, "force": arguments.force}
        return store(conn, arguments.name, model, sample, options, (table, rows), **switches)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"gpuforest: warning: {message}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    """Prints name@version, and returns the exit status."""
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ModelWarning)
            warnings.showwarning = _show_warning
            version = _deploy(arguments)
    except ImportError as error:
        problem = f"this needs the module {error.name}; pip install it, or 'gpuforest[command]'"
    except (Error, psycopg.Error, OSError, ValueError) as error:
        problem = str(error)
    else:
        print(f"{arguments.name}@{version}")
        return 0
    print(f"gpuforest: error: {problem}", file=sys.stderr)
    return 1
