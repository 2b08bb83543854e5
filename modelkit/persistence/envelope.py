"""The JSON file around a model: its version, its checksum and its layout."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import modelkit
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.files import local_path, writing_atomically
from modelkit.persistence.schema.values import plainest

FORMAT_VERSION = 3
MAX_BYTES = 2**30
LINE_LENGTH = 200
_one_line = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False).encode


def require_room(size: float) -> None:
    if size > MAX_BYTES:
        raise ModelkitError(
            f"This model would take {size / 2**30:.1f} GiB, and the limit of a saved model is 1 GiB. "
            "Merge rare levels, or leave some terms out."
        )


def write_envelope(path: str | os.PathLike[str], parts: dict[str, Any]) -> Path:
    content = _respelled({"format": "modelkit", "version": FORMAT_VERSION, "written_by": modelkit.__version__, **parts})
    pieces: list[str] = []
    _lay_out({**content, "checksum": _digest(content, sort_keys=True)}, "\n", pieces)
    encoded = [piece.encode(errors="backslashreplace") for piece in [*pieces, "\n"]]
    require_room(sum(map(len, encoded)))
    with writing_atomically(path) as file:
        file.writelines(encoded)
    return local_path(path)


def read_envelope(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A file's content without its checksum, once that and the version have been checked."""
    content = _parsed(path)
    if not isinstance(content, dict) or content.get("format") != "modelkit":
        raise DataError(f"{path} is JSON, but not a model that mk.save wrote.")
    if isinstance(version := content.get("version"), int | float) and version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, from a newer modelkit than this one, which reads up to "
            f"version {FORMAT_VERSION}. Upgrade modelkit."
        )
    # The checksum of versions 1 and 2 depended on the order of keys and the spelling of numbers.
    stated, as_spelled = content.pop("checksum", None), version in (1, 2)
    try:
        sound = _is_sound(content, stated, sort_keys=not as_spelled)
        # Respelling is slow, and only a file that another tool has rewritten needs it.
        if not (sound or as_spelled):
            content = _respelled(content)
            sound = _is_sound(content, stated, sort_keys=True)
    except RecursionError:
        raise DataError(f"{path} is not a saved model: its values nest too deeply.") from None
    if sound and version in range(1, FORMAT_VERSION + 1):
        return content
    advice = "Restore the file, or make the change in Python and save again."
    if as_spelled:
        advice = (
            f"In format {version}, sorting the keys or respelling 1.0 as 1 is such a change. Load the original file "
            "and save it again: the new file can be reformatted."
        )
    raise DataError(f"{path} has been changed or damaged since it was saved: its checksum does not match. {advice}")


def _parsed(path: str | os.PathLike[str]) -> Any:
    try:
        file = local_path(path)
        if file.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over 1 GiB, the limit of a saved model.")
        return json.loads(file.read_bytes())
    except (OSError, TypeError) as error:
        raise DataError(f"Could not read {path}: {getattr(error, 'strerror', None) or error}.") from error
    except UnicodeDecodeError as error:
        raise DataError(
            f"{path} is not a saved model, or is no longer in UTF-8. If an editor saved it, save it again as UTF-8."
        ) from error
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno:,}" if isinstance(error, json.JSONDecodeError) else ""
        raise DataError(f"{path} is not a saved model, or is damaged or cut short: it is not JSON{where}.") from error


def _respelled(value: Any) -> Any:
    """The same JSON value with every number in its plainest form."""
    kind = type(value)
    if kind is dict:
        return dict(zip(value, map(_respelled, value.values()), strict=True))
    if kind is list or kind is tuple:
        return list(map(_respelled, value))
    return plainest(value) if kind in (int, float) else value


def _digest(content: dict[str, Any], *, sort_keys: bool) -> str:
    """The checksum is of the values, so that other line ends, indentation or encoding do no harm."""
    text = json.dumps(content, separators=(",", ":"), sort_keys=sort_keys, allow_nan=False, check_circular=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _is_sound(content: dict[str, Any], checksum: Any, *, sort_keys: bool) -> bool:
    try:
        return checksum == _digest(content, sort_keys=sort_keys)
    except ValueError:  # Python reads a bare NaN or 1e999, which `save` never writes.
        return False


def _lay_out(value: Any, newline: str, pieces: list[str]) -> None:
    """Add a value's text to `pieces`, with a line for each row or bin, where `json.dumps` has one for each number."""
    divisible = isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict | list))
    if not divisible or _room_after(value, LINE_LENGTH) >= 0:
        line = _one_line(value)
        if not divisible or len(line) <= LINE_LENGTH:
            pieces.append(line)
            return
    keyed, inner = isinstance(value, dict), newline + "  "
    pieces.append("{" if keyed else "[")
    for place, item in enumerate(value):
        pieces.append(("," if place else "") + inner + (f"{_one_line(item)}: " if keyed else ""))
        _lay_out(value[item] if keyed else item, inner, pieces)
    pieces.append(newline + ("}" if keyed else "]"))


def _room_after(value: Any, room: int) -> int:
    """Negative if a value is sure to be longer than `room`. A large one is then not encoded again at each depth."""
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            room = _room_after(item, room - 2)
        else:
            room -= 3 + (len(item) if isinstance(item, str) else 0)
        if room < 0:
            break
    return room
