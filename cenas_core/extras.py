"""What to say when an optional library is not installed."""


def missing(library: str, extra: str) -> ImportError:
    return ModuleNotFoundError(
        f'this needs {library}. In a clone of cenas, run: pip install ".[{extra}]"', name=library
    )
