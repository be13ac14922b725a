"""A scikit-learn estimator as one line of text, for settings, study.toml and cache keys.

The text reads as the Python that builds the estimator, but it is parsed and never evaluated.
"""

import ast
import hashlib
import inspect
import math
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from nipype_adsig.errors import InputError
from nipype_adsig.files import atomic, file_digest

CLASSIFIERS = ("rbf-svm", "linear-svm", "logistic", "random-forest", "boosted-trees")
# A text may name the functions of these packages, such as a selector's f_classif.
_FUNCTION_PACKAGES = ("sklearn", "numpy")
_UNNAMED = re.compile(r"unnamed\('([^']*)', '([0-9a-f]+)'\)")
# Pickles, by their digest, of the parts that no text can name, such as a lambda or a class of the running script.
_unnamed_parts: dict[str, bytes] = {}


def is_own_estimator(classifier: str | None) -> bool:
    """Whether the ``classifier`` setting holds a user's estimator, and not one of our names."""
    return bool(classifier) and classifier not in CLASSIFIERS


def classifier_text(value: Any) -> str:
    """Return the ``classifier`` setting for one of our names, an estimator, or an estimator's text.

    >>> from sklearn.svm import SVC
    >>> classifier_text(SVC(C=2.0)), classifier_text("logistic")
    ('sklearn.svm.SVC(C=2.0)', 'logistic')
    """
    if isinstance(value, str):
        if value in CLASSIFIERS or re.fullmatch(r"[\w.]+\(.*\)", value, re.DOTALL):
            return value
    elif not isinstance(value, type) and hasattr(value, "get_params") and hasattr(value, "fit"):
        return _text(value)
    raise ValueError(f"give one of {', '.join(CLASSIFIERS)}, or a scikit-learn estimator such as sklearn.svm.SVC()")


def _public_name(named: Any) -> str | None:
    """Return the shortest name by which another process can import a class or function."""
    name = getattr(named, "__name__", "")
    parts = (getattr(named, "__module__", None) or "__main__").split(".")
    if parts[0] == "__main__":
        return None
    for length in range(1, len(parts) + 1):
        module = sys.modules.get(".".join(parts[:length]))
        if module and getattr(module, name, None) is named:
            return f"{module.__name__}.{name}"
    return None


def _is_buildable(kind: Any) -> bool:
    """Estimators, kernels and splitters are; their constructors only store their arguments."""
    return isinstance(kind, type) and (hasattr(kind, "get_params") or hasattr(kind, "get_n_splits"))


def _changed_arguments(value: Any) -> dict[str, Any] | None:
    """Return the arguments that differ from their defaults, or None where arguments do not say all."""
    parameters = inspect.signature(type(value)).parameters
    if vars(value).keys() & {"_sklearn_output_config", "_metadata_request"}:
        return None
    if hasattr(value, "__sklearn_clone__") and value.__sklearn_clone__() is value:  # It is frozen in its fitted state.
        return None
    if hasattr(value, "get_params"):
        arguments = value.get_params(deep=False)
    elif parameters.keys() <= vars(value).keys():
        arguments = {name: getattr(value, name) for name in parameters}
    else:
        return None
    defaults = {name: repr(parameter.default) for name, parameter in parameters.items()}
    return {name: argument for name, argument in arguments.items() if repr(argument) != defaults.get(name)}


def _unnamed(value: Any) -> str:
    import cloudpickle

    name = getattr(value, "__name__", type(value).__name__)
    try:
        pickled = cloudpickle.dumps(value)
    except Exception as error:
        raise ValueError(f"its {name} cannot be handed to the study's jobs ({error})") from error
    key = hashlib.sha256(pickled).hexdigest()[:20]
    _unnamed_parts[key] = pickled
    return f"unnamed({name!r}, {key!r})"


def _text(value: Any) -> str:
    import numpy as np  # Only now, so that --help stays quick.

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or type(value) in (bool, int, float, str):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "bif":
        return f"array({_text(value.tolist())})"
    if type(value) in (list, range):
        return f"[{', '.join(map(_text, value))}]"
    if type(value) is tuple:
        return f"({_text(value[0])},)" if len(value) == 1 else f"({', '.join(map(_text, value))})"
    if type(value) is dict:
        return "{" + ", ".join(f"{_text(key)}: {_text(item)}" for key, item in value.items()) + "}"
    if _is_buildable(type(value)) and (name := _public_name(type(value))):
        arguments = _changed_arguments(value)
        if arguments is not None:
            return f"{name}({', '.join(f'{key}={_text(item)}' for key, item in arguments.items())})"
    if (name := _public_name(value)) and name.split(".")[0] in _FUNCTION_PACKAGES:
        return name
    return _unnamed(value)


def _imported(node: ast.expr) -> Any:
    name = ast.unparse(node)
    if "__" in name:
        raise ValueError(f"{name} is private")
    return pkgutil.resolve_name(name)


def _built(node: ast.expr | None) -> Any:
    import cloudpickle
    import numpy as np

    match node:
        case ast.List(items):
            return [_built(item) for item in items]
        case ast.Tuple(items):
            return tuple(_built(item) for item in items)
        case ast.Dict(keys, values):
            return {_built(key): _built(item) for key, item in zip(keys, values, strict=True)}
        case ast.Call(ast.Name("float"), [number]):
            return float(_built(number))
        case ast.Call(ast.Name("array"), [numbers]):
            return np.array(_built(numbers))
        case ast.Call(ast.Name("unnamed"), [name, key]):
            if _built(key) not in _unnamed_parts:
                raise ValueError(f"its {_built(name)} has no name to import it by, so give the estimator from Python")
            return cloudpickle.loads(_unnamed_parts[_built(key)])
        case ast.Call(named, arguments, keywords):
            if not _is_buildable(kind := _imported(named)):
                raise ValueError(f"{ast.unparse(named)} is not the class of an estimator")
            return kind(*map(_built, arguments), **{str(word.arg): _built(word.value) for word in keywords})
        case ast.Attribute() if ast.unparse(node).split(".")[0] in _FUNCTION_PACKAGES:
            return _imported(node)
    return ast.literal_eval(node or "")


def build_estimator(text: str) -> Any:
    """Return the unfitted estimator that a text describes."""
    try:
        return _built(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, ImportError, AttributeError) as error:
        raise InputError(f"the classifier {text} cannot be built: {error}") from error


def unnamed_parts(text: str) -> dict[str, bytes]:
    """Return the pickles that another process needs to build the text's estimator."""
    return {key: _unnamed_parts[key] for _, key in _UNNAMED.findall(text) if key in _unnamed_parts}


def accept_unnamed_parts(parts: dict[str, bytes]) -> None:
    _unnamed_parts.update(parts)


def share_unnamed_parts(text: str, work_dir: Path) -> None:
    """Write the text's unnamed parts to the work folder or, in a job's process, read them from there."""
    for _, key in _UNNAMED.findall(text):
        file = work_dir / "estimators" / f"{key}.pickle"
        if file.exists():
            _unnamed_parts.setdefault(key, file.read_bytes())
        elif key in _unnamed_parts:
            with atomic(file) as partial:
                partial.write_bytes(_unnamed_parts[key])


def code_versions(text: str | None) -> dict[str, str]:
    """Return a mark of each class that the text names, which changes with the class's source or package."""
    if not text or not is_own_estimator(text):
        return {}
    marks = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            kind = _imported(node.func)
            package = sys.modules[kind.__module__.split(".")[0]]
            file = getattr(sys.modules[kind.__module__], "__file__", None)
            marks[ast.unparse(node.func)] = f"{getattr(package, '__version__', '')} {file and file_digest(file)}"
    return marks
