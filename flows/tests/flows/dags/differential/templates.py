"""Renders each template of a list with Airflow's Jinja environment.

    templates.py PARAMS TEMPLATES ANSWERS

An answer is null if the template fails.
"""

import json
import logging
import sys
from pathlib import Path

import pendulum
import yaml
from airflow import macros
from airflow.models import DAG
from airflow.utils.context import ConnectionAccessor, VariableAccessor

logging.disable()
params, templates, answers = map(Path, sys.argv[1:])
date = pendulum.datetime(2021, 3, 7, 15, 31)
environment = DAG("d", schedule=None).get_template_env()
context = {
    "params": yaml.safe_load(params.read_text()),
    "logical_date": date,
    "data_interval_end": date,
    "ds": "2021-03-07",
    "ds_nodash": "20210307",
    "ts": date.isoformat(),
    "macros": macros,
    "var": {
        "json": VariableAccessor(deserialize_json=True),
        "value": VariableAccessor(deserialize_json=False),
    },
    "conn": ConnectionAccessor(),
}


def render(template):
    try:
        return environment.from_string(template).render(context)
    except Exception:  # noqa: BLE001
        return None


answers.write_text(json.dumps([render(it) for it in json.loads(templates.read_text())]))
