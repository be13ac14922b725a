"""Options as checked values, and the versioned set of them by which one modality is preprocessed."""

from collections.abc import Collection
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

PREPROCESSING = "preprocessing"
# Raise it whenever the network's weights, or the way in which they are used, change an outline. Every modality takes
# regions from a T1 scan, so this is a term of each recipe's version.
SEGMENTER_VERSION = 4


class Options(BaseModel):
    """Fields are spelled with dashes in TOML, and a misspelt one is refused."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        populate_by_name=True,
        protected_namespaces=(),
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        alias_generator=lambda name: name.replace("_", "-"),
    )


def recipe_option(
    default: Any, metavar: str, text: str, *, unless_done: str = "", input_name: str = "", **limits: Any
) -> Any:
    """Declare a field of a :class:`ScanRecipe`.

    It does not apply to a scan on which another tool has taken the step ``unless_done``. ``input_name`` is its name
    in the interfaces, if that differs.
    """
    extra: dict[str, Any] = {"group": PREPROCESSING, "metavar": metavar}
    extra |= {"unless_done": unless_done, "input_name": input_name}
    return Field(default, description=text, json_schema_extra=extra, **limits)


def _declared(field: FieldInfo, key: str) -> str:
    extra = field.json_schema_extra
    return str(extra[key]) if isinstance(extra, dict) else ""


class ScanRecipe(Options):
    """One modality's preprocessing options.

    Each field is an option of the command line and of study.toml, an input of the modality's interface, a part of
    the cache key and a part of a model's record. Raise ``version`` when the same options give other results.
    """

    version: ClassVar[int]

    @classmethod
    def input_name(cls, name: str) -> str:
        return _declared(cls.model_fields[name], "input_name") or name

    def inputs(self, done: Collection[str] = ()) -> dict[str, Any]:
        """Return the interface's inputs, with the steps that another tool has ``done`` turned off."""
        applied = self.applied(True, done)
        return {self.input_name(name): applied.get(name, False) for name in type(self).model_fields}

    def applied(self, raw: bool, done: Collection[str]) -> dict[str, Any]:
        """Return the options that shape a scan. None shapes finished maps, which are not ``raw``."""
        if not raw:
            return {}
        fields = type(self).model_fields
        return {name: value for name, value in self if _declared(fields[name], "unless_done") not in done}

    def describe(self, raw: bool, done: Collection[str]) -> str:
        """Name the options that shape a scan and are not at their defaults."""
        fields = type(self).model_fields
        applied = sorted(self.applied(raw, done).items())
        changed = [f"{fields[name].alias} {value}" for name, value in applied if value != fields[name].default]
        return ", ".join(changed) or "default"

    def record(self) -> dict[str, Any]:
        """Return the version and the options as plain values, by their TOML names."""
        return {"version": self.version} | self.model_dump(mode="json", by_alias=True, exclude_none=True)
