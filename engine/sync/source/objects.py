"""Reading a source from a ConfigMap or a Secret."""

import re
from collections.abc import Awaitable, Callable
from typing import Literal

from engine.config.load import SourceFile
from engine.errors import BadInput
from engine.sync.source.files import SUFFIXES

ReadData = Callable[[Literal["configmap", "secret"], str, str], Awaitable[dict[str, bytes]]]

_OBJECT_NAME = re.compile(r"([a-z0-9-]+)/([a-z0-9][a-z0-9.-]*)")


def is_object(spec: str) -> bool:
    return spec.startswith(("configmap:", "secret:"))


async def read(spec: str, read_data: ReadData) -> list[SourceFile]:
    kind, _, rest = spec.partition(":")
    if not (name := _OBJECT_NAME.fullmatch(rest)):
        raise BadInput(f"{spec} names no object.", f"Write it as {kind}:NAMESPACE/NAME.")
    data = await read_data("secret" if kind == "secret" else "configmap", name[1], name[2])
    keys = [key for key in data if len(data) == 1 or key.lower().endswith(SUFFIXES)]
    if data and not keys:
        hint = "Give the keys that hold config a .yaml, .yml or .json ending."
        raise BadInput(f"It is not clear which keys of {spec} are config.", hint)
    return [SourceFile(f"{spec}/{key}", data[key]) for key in sorted(keys)]
