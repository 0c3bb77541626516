"""This module is the entry point of the `agentx` command. It imports the rest late, so that Ctrl-C is caught early."""

import gc
import sys

_INTERRUPTED = 130  # as a shell reports SIGINT
_COLLECTION = 20_000  # new objects between garbage collections. With Python's 700, a start would run hundreds


def main() -> None:
    gc.set_threshold(_COLLECTION)
    try:
        from agentx.cli.interrupts import interruptible

        with interruptible():
            from agentx.cli.app import run_command

            run_command()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def __getattr__(name: str) -> object:
    """Gives `app`, the commands as a Typer application."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from agentx.cli.app import app

    return app


if __name__ == "__main__":
    main()
