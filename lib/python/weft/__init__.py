# SPDX-License-Identifier: MIT
"""Weft's events for Python: trace_calls() here, and the logging handler in weft.logging."""

# This runs before a traced script does, so it imports nothing that the script might shadow.
import _thread
import sys

# Such a build lays its objects out differently. It would load the C module even so, and crash.
if "t" in sys.abiflags:
    raise ImportError("it is a free-threaded build")

from . import _native

__all__ = ["trace_calls"]

_threads_are_traced = False


class _Starter:
    """Stands for a function that starts threads. Like a built-in, it never becomes a method."""

    def __init__(self, start: object) -> None:
        self.start = start

    def __call__(self, function: object, *args: object, **kwargs: object) -> object:
        assert callable(self.start)
        if callable(function):
            bind: type = type(self.__call__)  # types.MethodType
            function = bind(_native.run_traced, function)
        return self.start(function, *args, **kwargs)


def trace_calls() -> None:
    """Records each call and return in this thread, and in those that start from now on."""
    global _threads_are_traced

    if not _threads_are_traced:
        _threads_are_traced = True
        threading = sys.modules.get("threading")
        for name in ("start_new_thread", "start_new", "start_joinable_thread"):
            for module, attribute in ((_thread, name), (threading, "_" + name)):
                if hasattr(module, attribute):
                    setattr(module, attribute, _Starter(getattr(module, attribute)))
    _native.trace_thread()
