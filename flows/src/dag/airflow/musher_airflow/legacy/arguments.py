"""Makes `DAG` and the operators take their old arguments, as names.txt lists them."""

from __future__ import annotations

import functools
import sys
from types import FrameType
from typing import Any

from airflow.sdk import DAG, BaseOperator, Param, TriggerRule
from airflow.sdk.bases.operator import BaseOperatorMeta
from airflow.sdk.exceptions import ParamValidationError

from musher_airflow import problems
from musher_airflow.legacy import attributes, meaning, table

POSITIONAL = ("dag_id", "description", "schedule", "start_date", "end_date")
OLD_RULES = {
    "dummy": TriggerRule.ALWAYS,
    "none_failed_or_skipped": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
}
CONDITIONAL_TRIGGER = (
    "`TriggerDagRunOperator` has had no `python_callable` since Airflow 2; give it `conf`, and put "
    "a `ShortCircuitOperator` before it"
)

_file: str | None = None
_lines: dict[int, int] = {}


def record_lines(file: str) -> dict[int, int]:
    """Gives a table, which fills as the file runs, from each DAG's and task's `id` to its line."""
    global _file
    _file = file
    return _lines


def install() -> None:
    _wrap_dag()
    _wrap_operators()
    _allow_any_param()
    attributes.install(OLD_RULES)


def _record_line(made: object, frame: FrameType) -> None:
    if _file is not None and (line := problems.line_in(_file, frame)):
        _lines[id(made)] = line


def _rename(arguments: dict[str, Any], renames: dict[str, str]) -> None:
    for old in renames.keys() & arguments.keys():
        meaning.note_old_use(sys._getframe())
        value, new = arguments.pop(old), renames[old]
        # A subclass may pass on `None` for an argument that it was not given.
        if new and (value is not None or new == "schedule" and new not in arguments):
            arguments[new] = value


def _wrap_dag() -> None:
    construct = DAG.__init__

    @functools.wraps(construct)
    def __init__(self: DAG, *positional: Any, **arguments: Any) -> None:
        caller = sys._getframe(1)
        if len(positional) > 1:
            meaning.note_old_use(caller)
        if len(positional) > len(POSITIONAL):
            raise TypeError("give a DAG its arguments by name")
        arguments.update(zip(POSITIONAL, positional))
        _rename(arguments, table.ARGUMENTS["DAG"])
        defaults = arguments["default_args"] = dict(arguments.get("default_args") or {})
        if "task_concurrency" in defaults:
            defaults.setdefault("max_active_tis_per_dag", defaults["task_concurrency"])
        construct(self, **arguments)
        # Airflow takes this from its caller, which is now this function.
        self.fileloc = caller.f_code.co_filename
        vars(self)["states_schedule"] = "schedule" in arguments
        if "catchup" not in arguments:
            vars(self)["catchup"] = meaning.Unstated(self.catchup)
        if meaning.is_settled():
            meaning.apply(self)
        _record_line(self, caller)

    setattr(DAG, "__init__", __init__)


def _allow_any_param() -> None:
    """Airflow 2 only warned of a value that is not JSON, such as a date."""
    check: Any = Param._check_json

    def check_json(value: Any) -> None:
        try:
            check(value)
        except ParamValidationError:
            if meaning.is_settled() and not meaning.is_legacy():
                raise
            meaning.note_old_use(sys._getframe())

    setattr(Param, "_check_json", staticmethod(check_json))


def _wrap_operators() -> None:
    construct = getattr(BaseOperator.__init__, "__wrapped__")

    # What no subclass has taken ends here, so one that has its own use for a name keeps it.
    @functools.wraps(construct)
    def __init__(self: BaseOperator, **arguments: Any) -> None:
        _rename(arguments, table.ARGUMENTS["BaseOperator"])
        rule = arguments.get("trigger_rule")
        if isinstance(rule, str) and rule in OLD_RULES:
            meaning.note_old_use(sys._getframe())
            arguments["trigger_rule"] = OLD_RULES[rule]
        construct(self, **arguments)
        if arguments.get("sla"):
            vars(self)["has_sla"] = True
        _record_line(self, sys._getframe())

    def call(cls: type, *positional: Any, **arguments: Any) -> Any:
        for base in cls.__mro__:
            if base is not BaseOperator and base.__name__ in table.ARGUMENTS:
                if base.__module__.startswith("airflow."):
                    _rename(arguments, table.ARGUMENTS[base.__name__])
        if cls.__name__ == "TriggerDagRunOperator" and "python_callable" in arguments:
            raise TypeError(CONDITIONAL_TRIGGER)
        if "use_dill" in arguments and "python_callable" in arguments:
            meaning.note_old_use(sys._getframe())
            if arguments.pop("use_dill"):
                arguments["serializer"] = "dill"
        return type.__call__(cls, *positional, **arguments)

    apply_defaults: Any = BaseOperatorMeta._apply_defaults
    setattr(BaseOperator, "__init__", apply_defaults(__init__))
    setattr(BaseOperatorMeta, "__call__", call)
