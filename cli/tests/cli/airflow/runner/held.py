import gc
import json
import subprocess
import time

from airflow.sdk import DAG, BaseOperator
from parts import Deferring, note


class Holding(BaseOperator):
    def execute(self, context):
        given = next(it for it in gc.get_objects() if type(it).__name__ == "Assignment")
        note(f"api {json.dumps([given.socket, given.token])}")
        note(f"left {subprocess.Popen(['sleep', '300'], start_new_session=True).pid}")
        try:
            time.sleep(300)
        finally:
            note("finally")

    def on_kill(self):
        note("task on_kill")


with DAG("held", schedule=None):
    Holding(task_id="holding")
    Deferring(task_id="deferred", script="wait")
