//! The sources of the Python package, which the helper imports from memory.

macro_rules! sources {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("musher_airflow/", $name))),)*]
    };
}

/// Starts the helper, and is given the others.
pub(super) const MAIN: &str = include_str!("musher_airflow/__main__.py");

/// Each file's path within the package, and its text.
pub(super) const SOURCES: &[(&str, &str)] = sources![
    "__init__.py",
    "assets.py",
    "assignment.py",
    "boxes.py",
    "callbacks.py",
    "client.py",
    "database.py",
    "endings.py",
    "folder.py",
    "fork.py",
    "graph.py",
    "inputs.py",
    "launch.py",
    "legacy/__init__.py",
    "legacy/arguments.py",
    "legacy/attributes.py",
    "legacy/context.py",
    "legacy/imports.py",
    "legacy/instances.py",
    "legacy/latest_only.py",
    "legacy/meaning.py",
    "legacy/names.txt",
    "legacy/plugins.py",
    "legacy/removed.py",
    "legacy/subdag.py",
    "legacy/table.py",
    "legacy/variables.py",
    "legacy/xcom.py",
    "limits.py",
    "loading.py",
    "logs.py",
    "params.py",
    "parse.py",
    "problems.py",
    "relay.py",
    "sealing.py",
    "server.py",
    "stored.py",
    "support.py",
    "task.py",
    "timetables.py",
    "triggerer.py",
    "warming.py",
    "worker.py",
];
