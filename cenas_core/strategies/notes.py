"""A proposal's note as a typed record. The journal holds it as arrays, under the names of the record's fields."""

from collections.abc import Mapping
from typing import Any

import attrs

from cenas_core.problem.variables import Array


def write(*records: attrs.AttrsInstance) -> dict[str, Any]:
    """One note from records whose fields have different names. A field that is None is left out."""
    fields = (attrs.asdict(record, recurse=False) for record in records)
    return {name: value for each in fields for name, value in each.items() if value is not None}


def read[Record: attrs.AttrsInstance](kind: type[Record], note: Mapping[str, Array] | None) -> Record | None:
    """The record of this kind in a note, or None if the note lacks one of its required fields."""
    fields = attrs.fields(kind)
    if not note or any(field.name not in note for field in fields if field.default is attrs.NOTHING):
        return None
    return kind(**{field.name: note[field.name] for field in fields if field.name in note})
