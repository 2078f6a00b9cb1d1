"""Importing a DAG file as Airflow does, but with its exceptions left whole."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag, _validate_executor_fields
from airflow.sdk import DAG
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.utils.file import get_unique_dag_module_name

from musher_airflow import folder
from musher_airflow.legacy import attributes


def import_file(file: str) -> list[DAG]:
    """The DAGs among its globals, and those that it made in a `with` or with `@dag`."""
    folder.load_plugins()
    name = get_unique_dag_module_name(file)
    loader = importlib.machinery.SourceFileLoader(name, file)
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    DagContext.autoregistered_dags.clear()
    DagContext.current_autoregister_module_name = name
    try:
        loader.exec_module(module)
    finally:
        DagContext.current_autoregister_module_name = None
    found = [it for it in vars(module).values() if isinstance(it, DAG)]
    found += sorted(dag for dag, _ in DagContext.autoregistered_dags)
    found += [inner for dag in found for inner in attributes.subdags(dag)]
    # Of two with one id, Airflow keeps either. This keeps the one that the file still has a name for.
    dags: dict[str, DAG] = {}
    for dag in found:
        dag.fileloc, dag.relative_fileloc = file, os.path.relpath(file, folder.root())
        dags.setdefault(dag.dag_id, dag)
    return list(dags.values())


def admit(dag: DAG) -> None:
    """Makes Airflow's checks, reads template files, and applies cluster policies."""
    dag.validate()
    _validate_executor_fields(dag)
    DagBag(collect_dags=False, bundle_path=Path(folder.root())).bag_dag(dag)


def load_dag(file: str, dag_id: str) -> DAG:
    for dag in import_file(file):
        if dag.dag_id == dag_id:
            admit(dag)
            return dag
    raise LookupError(f"{file} no longer has the DAG `{dag_id}`")
