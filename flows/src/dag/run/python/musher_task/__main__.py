"""Calls a task's function. The request is on descriptor 3, and the answer goes to a file."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import logging
import signal
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .context import RESULT_KEY, context_of
from .values import Codec, TooLarge, decode


class AirflowTaskTerminated(BaseException):
    """Lets a function's `finally` and `with` clean up when its task is stopped."""


def stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise AirflowTaskTerminated("the task was told to stop")


def load(file: str | None, function: str) -> Callable[..., Any]:
    if file is None:
        module_name, function = function.rsplit(".", 1)
        module = importlib.import_module(module_name)
    else:
        sys.path.insert(0, str(Path(file).parent))
        spec = importlib.util.spec_from_file_location(Path(file).stem, file)
        if spec is None or spec.loader is None:
            raise ImportError(f"{file} is not a Python file")
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(spec.name, module)
        spec.loader.exec_module(module)
    found: Callable[..., Any] = getattr(module, function)
    return found


def invoke(function: Callable[..., Any], args: list[object], offered: dict[str, object]) -> Any:
    """As in Airflow, a function is given only the arguments that it asks for."""
    parameters = inspect.signature(function).parameters
    takes_all = any(it.kind == it.VAR_KEYWORD for it in parameters.values())
    positional = [name for name, it in parameters.items() if it.kind <= it.POSITIONAL_OR_KEYWORD]
    wanted = set(offered if takes_all else parameters) - set(positional[: len(args)])
    result = function(*args, **{name: it for name, it in offered.items() if name in wanted})
    if inspect.iscoroutine(result):
        import asyncio  # It takes longer to import than most tasks take to start.

        return asyncio.run(result)
    return result


def returns_mapping(function: Callable[..., Any]) -> bool:
    try:
        annotation = typing.get_type_hints(function).get("return")
    except (NameError, TypeError):
        return False
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)


def outputs(result: object) -> Mapping[str, object]:
    if result is None:
        return {}
    if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
        raise TypeError("with `multiple_outputs`, return a dict whose keys are text")
    return result


def call(request: dict[str, Any], codec: Codec) -> dict[str, object]:
    sys.path[:0] = request["path"]
    function, arguments = load(request["file"], request["function"]), decode(request["arguments"])
    context = context_of(request, codec)
    if request["steering"] == "callback":
        reason = request["reason"]
        context.update(reason=reason, exception=Exception(reason) if reason else None)
        function(context, **arguments["op_kwargs"])
        return {}
    offered = {
        **context,
        "templates_dict": arguments["templates_dict"],
        **arguments["op_kwargs"],
        **{name: decode(value) for name, value in request["results"].items()},
    }
    result = invoke(function, arguments["op_args"], offered)

    if request["steering"] == "branch":
        is_one = result is None or isinstance(result, str)
        return {"result": codec.pack(RESULT_KEY, result if is_one else list(result))}
    answer: dict[str, object] = {}
    if request["steering"] != "none":
        answer["is_true"] = bool(result)
    if request["steering"] == "sense":
        result = getattr(result, "xcom_value", None)
    if request["pushes_result"]:
        answer["result"] = codec.pack(RESULT_KEY, result)
        is_split = request["multiple_outputs"]
        if is_split or (is_split is None and returns_mapping(function)):
            answer["pushed"] = {key: codec.pack(key, it) for key, it in outputs(result).items()}
    return answer


def main() -> None:
    with open(3, "rb") as pipe:
        request = json.load(pipe)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    signal.signal(signal.SIGTERM, stop)
    codec = Codec(request)
    try:
        answer = call(request, codec)
    except Exception as error:
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if "AirflowSkipException" in kinds:
            answer = {"skips": True}
        elif "AirflowFailException" in kinds or isinstance(error, TooLarge):
            logging.exception("The task has failed, and is not tried again.")
            answer = {"fails": codec.mask(str(error))}
        else:
            raise
    Path(request["folder"], "answer.json").write_text(json.dumps(answer))


main()
