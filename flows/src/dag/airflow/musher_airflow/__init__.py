"""Has the user's own Airflow read DAG files and run their tasks, for Musher."""
