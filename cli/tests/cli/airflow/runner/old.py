import os
from datetime import datetime

from airflow import DAG
from airflow.models import Variable
from airflow.operators.bash_operator import BashOperator
from airflow.operators.python_operator import PythonOperator


def push(ti, **_):
    ti.xcom_push(key="side", value="dish", execution_date=None)
    Variable.set("number", 5)
    return "main"


def check(ti, dag_run, task, execution_date, conf, **context):
    assert execution_date == ti.execution_date == dag_run.execution_date == context["logical_date"]
    assert context["tomorrow_ds_nodash"] == "20210309"
    assert conf.get("core", "dags_folder") and not dag_run.external_trigger

    assert ti.xcom_pull(key="side") == "dish"
    assert ti.xcom_pull(key=None, task_ids="push") == "main"
    assert ti.xcom_pull(task_ids=["push", "nobody", "dates"]) == ["main", "2021-03-07 2021-03-08"]
    assert ti.xcom_pull(task_ids="nobody", default=7) == 7
    assert task.xcom_pull({"ti": ti}, task_ids="push") == "main"

    assert [it.task_id for it in dag_run.get_task_instances(state="success")] == ["push", "dates"]
    assert dag_run.get_task_instance("push").xcom_pull("push") == "main"
    assert ti.current_state() == "running"
    assert f"{ti.state} {dag_run.state}" == "running running"
    assert os.environ["AIRFLOW_CTX_EXECUTION_DATE"] == "2021-03-08T00:00:00+00:00"

    assert (Variable.get("number"), Variable.get("kept")) == ("5", "wemb" + "-2Kd")
    for use in (Variable.get, lambda key: Variable.update(key, 1)):
        try:
            use("missing")
        except KeyError:
            continue
        raise AssertionError("no KeyError")


dag = DAG(
    "old", start_date=datetime(2021, 3, 7), schedule_interval="@daily", is_paused_upon_creation=True
)
(
    PythonOperator(task_id="push", python_callable=push, provide_context=True, dag=dag)
    >> BashOperator(task_id="dates", bash_command="echo {{ yesterday_ds }} {{ next_ds }}", dag=dag)
    >> PythonOperator(task_id="check", python_callable=check, provide_context=True, dag=dag)
)
