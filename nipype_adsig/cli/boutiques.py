"""The Boutiques descriptor of ``adsig run``, made from the settings."""

from pathlib import Path
from typing import Any, get_args

from nipype_adsig import __version__
from nipype_adsig.cli.parser import RUN_OPTIONS, choices, option_help
from nipype_adsig.settings import Settings, group_of

# One need not exist, and the other may be a name.
_TEXT_PATHS = ("work_dir", "reference_region")


def _leaves(annotation: Any) -> set[Any]:
    return {leaf for part in get_args(annotation) for leaf in _leaves(part)} or {annotation}


def _input(name: str, kind: str, text: str, **more: Any) -> dict[str, Any]:
    fields = {"id": name, "name": name.replace("_", " "), "type": kind, "description": text}
    return fields | {"value-key": f"[{name.upper()}]"} | {key.replace("_", "-"): value for key, value in more.items()}


def _option(name: str) -> dict[str, Any]:
    field = Settings.model_fields[name]
    flag = name.replace("_", "-")
    if field.annotation is bool:
        # A flag can only be given or left out, so one that is on by default is offered as its opposite.
        name, text = (f"no_{name}", f"do not {field.description}") if field.default else (name, str(field.description))
        return _input(
            name, "Flag", text, optional=True, command_line_flag=f"--no-{flag}" if field.default else f"--{flag}"
        )
    leaves = _leaves(field.annotation)
    offered = choices(field.annotation)
    kind = "File" if Path in leaves and name not in _TEXT_PATHS else "Number" if leaves & {int, float} else "String"
    more: dict[str, Any] = {"list": True} if isinstance(field.default, list) else {"command_line_flag_separator": "="}
    more |= ({"integer": True} if int in leaves else {}) | ({"value_choices": offered} if offered else {})
    return _input(name, kind, option_help(name), optional=True, command_line_flag=f"--{flag}", **more)


def descriptor() -> dict[str, Any]:
    inputs = [
        _input("bids_dir", "File", "a raw or derivative BIDS dataset"),
        _input("output_dir", "String", "where the results go"),
        _input("analysis_level", "String", "group first does what is missing", value_choices=["participant", "group"]),
        _input("config", "File", "options in TOML", optional=True, command_line_flag="--config"),
        *(_option(name) for name in Settings.model_fields if name in RUN_OPTIONS and group_of(name)),
    ]
    return {
        "name": "nipype_adsig",
        "description": "Alzheimer's disease classification studies from BIDS datasets. Research use only.",
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join(["adsig run", *(field["value-key"] for field in inputs)]),
        "inputs": inputs,
        "output-files": [{"id": "results", "name": "the output folder", "path-template": "[OUTPUT_DIR]"}],
    }
