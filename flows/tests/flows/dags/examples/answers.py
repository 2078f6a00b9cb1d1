"""Has `oracle.py` record what this Python's Airflow does with some of its own example DAGs.

    answers.py ORACLE WORK_FOLDER FILE... > answers.jsonl

The oracle runs each DAG in a fork, and each fork would spend seconds on building Airflow's API and
loading its providers. So the oracle is run twice: once with no files, to set Airflow up, and again
once that work has been done here.
"""

import gc
import os
import runpy
import sys

oracle, work, *files = sys.argv[1:]
answers = os.dup(1)
sys.argv = [oracle, work]
runpy.run_path(oracle)

import airflow  # noqa: E402
import airflow.models  # noqa: E402
import airflow.serialization.serialized_objects  # noqa: E402
from airflow.decorators import task  # noqa: E402
from sqlalchemy.orm import configure_mappers  # noqa: E402

airflow.models.import_all_models()
configure_mappers()
assert task.bash
if airflow.__version__ >= "3":
    from airflow.sdk.execution_time.supervisor import in_process_api_server

    in_process_api_server().app._cadwyn_initialize()
gc.freeze()

sys.argv += files
os.dup2(answers, 1)
runpy.run_path(oracle)
