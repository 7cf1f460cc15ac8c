"""Opens a pickle, a joblib file or an MLflow model's folder, which runs the code in it."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from gpuforest._errors import Error, UnsupportedModelError

FLAVORS = ("sklearn", "xgboost", "lightgbm", "catboost")


def _unpickle(path: Path) -> Any:
    joblib = import_module("joblib")  # which reads plain pickles too
    try:
        return joblib.load(path)
    except ImportError as error:
        raise Error(
            f"{path} needs the module {error.name}; run this where it was trained"
        ) from None
    except OSError:
        raise
    except Exception as error:  # a pickle is anyone's code
        raise Error(
            f"{path} cannot be read as a pickle or a joblib file ({error!r}); "
            "check that it is whole and that its classes can be imported, or if it is a library's "
            "own file, load it with gpuforest_load() in SQL"
        ) from error


def _open_flavor(name: str, flavor: dict[str, Any], folder: Path) -> Any:
    if flavor.get("code"):
        sys.path.append(str(folder / flavor["code"]))
    path = folder / flavor.get("pickled_model", flavor.get("data", "model.pkl"))
    if path.suffix == ".skops":
        skops = import_module("skops.io")
        return skops.load(path, trusted=skops.get_untrusted_types(file=path))
    if name == "sklearn" or path.suffix == ".pkl":
        return _unpickle(path)
    library = import_module(name)
    if name == "lightgbm":
        return library.Booster(model_file=path)
    if name == "catboost":
        model = getattr(library, flavor.get("model_type", "CatBoost"))()
        model.load_model(str(path), format=flavor.get("save_format", "cbm"))
    else:
        model = getattr(library, flavor.get("model_class", "Booster").rpartition(".")[2])()
        model.load_model(path)
    return model


def open_model(path: Path) -> Any:
    if not path.is_dir():
        return _unpickle(path)
    if not (path / "MLmodel").exists():
        raise Error(f"the folder {path} has no file MLmodel; name the folder that MLflow saved")
    yaml = import_module("yaml")
    try:
        flavors = dict(yaml.safe_load((path / "MLmodel").read_bytes())["flavors"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise Error(f"{path / 'MLmodel'} does not list flavors; copy the folder again") from error
    for name in FLAVORS:
        if name in flavors:
            return _open_flavor(name, flavors[name], path)
    raise UnsupportedModelError(
        f"the MLflow model's flavors are {', '.join(flavors)}; save it as one of "
        f"{', '.join(FLAVORS)}"
    )
