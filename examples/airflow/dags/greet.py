"""A DAG in the style of Airflow 1, which Airflow 3 itself would not load."""

from airflow import DAG
from airflow.operators.bash_operator import BashOperator
from airflow.operators.python_operator import PythonOperator
from airflow.utils.dates import days_ago


def greet(ds: str, **_: object) -> str:
    print(f"hello, {ds}")
    return ds


with DAG("greet", start_date=days_ago(2), schedule_interval="@daily"):
    hello = PythonOperator(task_id="hello", python_callable=greet, provide_context=True)
    hello >> BashOperator(
        task_id="recall", bash_command="echo the day before was {{ yesterday_ds }}"
    )
