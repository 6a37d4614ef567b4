"""Real text that every machine with Python has."""

import sysconfig
from pathlib import Path


def python_sources() -> list[Path]:
    """Return the standard library's files, then those of the installed packages."""
    library = Path(sysconfig.get_path("stdlib"))
    own = [p for p in library.rglob("*.py") if "site-packages" not in p.relative_to(library).parts]
    installed = Path(sysconfig.get_path("purelib")).rglob("*.py")
    return [path for path in sorted(own) + sorted(installed) if path.is_file()]


def python_text(size_bytes: int) -> bytes:
    """Return this much source, ending in a newline. It repeats if there is too little."""
    text = bytearray()
    for path in python_sources():
        text += path.read_bytes()
        if len(text) >= size_bytes:
            break
    text *= -(-size_bytes // len(text))
    text[size_bytes - 1 :] = b"\n"
    return bytes(text)
