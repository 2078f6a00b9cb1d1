"""What lets a file that was written for Airflow 1 or 2 run under Airflow 3."""
