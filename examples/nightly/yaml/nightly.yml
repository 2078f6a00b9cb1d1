nightly:
  description: Loads the shop's exports into the warehouse.
  schedule: "0 3 * * *"
  start_date: 2021-03-07
  catchup: false
  deadline: 2h
  dagrun_timeout: 6h
  tasks:
    - task_id: wait_for_export
      operator: FileSensor
      filepath: $NIGHTLY_HOME/{{ ds }}.ready
      poke_interval: 5
      timeout: 4h
    - task_id: list_tables
      decorator: airflow.decorators.task
      python_callable: steps.list_tables
      retries: 2
      dependencies: [wait_for_export]
    - task_id: load
      decorator: airflow.decorators.task
      python_callable: steps.load
      retries: 2
      expand:
        table: +list_tables
    - task_id: check_quality
      decorator: airflow.decorators.task
      python_callable: steps.check_quality
      dependencies: [load]
