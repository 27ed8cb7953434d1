"""Defines the manifest, which `dj pack sync` writes so that listings need not import a pack."""

from typing import Any, Final

import msgspec

MANIFEST_FORMAT_VERSION: Final = 1
CONTRACT_VERSION: Final = 1
"""Repeats `dj_core.CONTRACT_VERSION`, whose module is too slow for a listing to import."""


class Described(msgspec.Struct):
    """Describes an op or an inter-var, as its pack's manifest does."""

    kind: str = "unknown"
    """What it is, such as `filter`, `mapper` or `inter-var`."""
    summary: str = ""
    """The start of its docstring, on one line."""
    doc: str = ""
    """Its whole docstring."""
    params: dict[str, dict[str, Any]] = {}
    """The JSON Schema of each parameter, with its description, less those that every op has."""
    shares: list[str] = []
    """The names of the inter-vars that it may use."""
    default_inter_vars: list[str] | None = None
    """A key for each inter-var that an op uses with its default parameters, beginning `NAME:`.

    Ops that have a key in common share that value. It is `None` if the manifest does not say.
    """

    def parameters(self) -> list[tuple[str, str, str]]:
        """Return the name, the type and the default of each parameter, as text for a table."""
        return [(name, _type_of(it), _default_of(it)) for name, it in self.params.items()]

    def description_of(self, parameter: str) -> str:
        """Return what a parameter means, on one line. It is empty if the pack does not say."""
        description = self.params[parameter].get("description")
        return " ".join(description.split()) if isinstance(description, str) else ""


class Manifest(msgspec.Struct):
    format_version: int = MANIFEST_FORMAT_VERSION
    contract_version: int = CONTRACT_VERSION
    ops: dict[str, Described] = {}
    inter_vars: dict[str, Described] = {}
    commands: dict[str, str] = {}
    """The summary of each command, by the name of its entry point."""


class _Versions(msgspec.Struct):
    format_version: int
    contract_version: int


def parse_manifest(data: bytes) -> Manifest:
    """Parse a manifest, or raise `ValueError`. Of a later format, only the versions are read."""
    try:
        versions = msgspec.json.decode(data, type=_Versions)
        if versions.format_version != MANIFEST_FORMAT_VERSION:
            return Manifest(versions.format_version, versions.contract_version)
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _type_of(schema: Any) -> str:
    """Describe a parameter's type in a few words."""
    if not isinstance(schema, dict):
        return "any"
    if isinstance(choices := schema.get("anyOf"), list):
        return " | ".join(dict.fromkeys(map(_type_of, choices)))
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list):
        return " | ".join(map(_literal, values))
    if schema.get("type") == "array":
        item = _type_of(schema.get("items"))
        return "list" if item == "any" else f"list[{item}]"
    return str(schema.get("type", "any"))


def _default_of(schema: dict[str, Any]) -> str:
    """Return a parameter's default as a recipe would write it."""
    if "default" in schema:
        return _literal(schema["default"])
    return "(computed)" if schema.get("optional") else "(required)"


def _literal(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
