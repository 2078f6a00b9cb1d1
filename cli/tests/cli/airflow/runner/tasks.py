import logging
import os
import signal
import subprocess
from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import BaseHook, Variable, dag, task
from airflow.sdk.exceptions import AirflowFailException
from parts import Deferring, note, noting

EXACT = {"z": [2**80, -(2**64), 0.1], "a": {"y": None, "b": "é"}}


@dag(schedule=None, on_failure_callback=noting("dag"))
def tasks():
    @task
    def gives(ti=None):
        print("first")
        logging.getLogger("mine").warning("second %s", 2)
        os.write(2, b"third\n")
        secrets = [BaseHook.get_connection(it).password for it in ("db", "vaulted")]
        print("passwords", *secrets)
        ti.xcom_push("a/b", EXACT)
        ti.xcom_push("large", "x" * (300_000))
        ti.xcom_push("of the environment", os.environ["API_TOKEN"])
        Variable.set("kept", "wemb" + "-2Kd")
        return secrets

    @task
    def takes(secrets, squares, ti=None):
        print("pulled", *secrets)
        assert secrets == [os.environ["AIRFLOW_CONN_DB"][17:-5], "dlon" + "-7Qx"]
        assert repr(ti.xcom_pull("gives", key="a/b")) == repr(EXACT)
        assert len(ti.xcom_pull("gives", key="large")) == 300_000
        assert ti.xcom_pull("gives", key="of the environment") == os.environ["API_TOKEN"]
        assert (len(squares), squares[-1], list(squares[::-2])) == (3, 9, [9, 1])
        assert list(Variable.keys(prefix="ke")) == ["kept"]

    @task
    def square(n):
        return n * n

    @task
    def too_large():
        return "x" * (17 << 20)

    @task(retries=1, retry_delay=0, on_retry_callback=noting("retry"))
    def remembers(task_state_store=None):
        if task_state_store.get("tried") is None:
            task_state_store.set("tried", True)
            raise ValueError("once")

    @task(retries=3, on_failure_callback=noting("failure"))
    def gives_up():
        raise AirflowFailException("for good")

    @task(on_failure_callback=noting("failure"), email="ops@example.com")
    def killed():
        note(f"left {subprocess.Popen(['sleep', '600'], start_new_session=True).pid}")
        os.kill(os.getpid(), signal.SIGKILL)

    @task
    def unconnected():
        BaseHook.get_connection("fs_default")

    @task
    def opens_database():
        from airflow.utils.session import create_session

        with create_session():
            pass

    @task.sensor(mode="reschedule", poke_interval=0.1)
    def poked(task_reschedule_count=None):
        return task_reschedule_count == 4

    @task
    def resumed(value):
        assert value == "resumed"

    secrets = gives()
    takes(secrets, square.expand(n=[1, 2, 3]))
    deferred = Deferring(task_id="deferred", script="fire")
    secrets >> deferred
    resumed(deferred.output)
    Deferring(task_id="trigger_raises", script="raise")
    Deferring(task_id="trigger_skips", script="skip")
    Deferring(task_id="trigger_times_out", script="wait", timeout=timedelta(seconds=0.5))
    BashOperator(task_id="times_out", bash_command="sleep 600", execution_timeout=timedelta(0, 0.5))
    too_large(), remembers(), gives_up(), killed(), unconnected(), opens_database(), poked()


tasks()
