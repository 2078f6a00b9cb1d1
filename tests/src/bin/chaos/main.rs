//! Runs a mixed workload on the real engine in a child process, harms it, and checks every promise
//! against a ledger kept in the parent. `docs/durability.md` explains the faults and the checks.
//!
//! | Module | Process | Job |
//! |---|---|---|
//! | `campaign` | parent | Chooses faults, and runs the child through life after life |
//! | `ledger` | parent | Judges what the child reports |
//! | `host` | child | Opens the engine, and plays its clients |
//! | `workload` | child | The workflows and activities |
//! | `tap` | child | Records and harms the store's system calls |
//! | `group` | both | Does the like to several engines on PostgreSQL |
//! | `airflow` | both | Kills an engine, or its helper, while Airflow runs a DAG's tasks |
//! | `orders` | both | Kills the `orders` example, and checks its ledger |

#![deny(unsafe_code)]
#![allow(unreachable_pub, reason = "nothing in a binary is reachable")]

// Not `cfg_select!`, inside which rustfmt finds no modules.
cfg_if::cfg_if! {
    if #[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))] {
        mod airflow;
        mod campaign;
        mod cli;
        mod group;
        mod host;
        mod ledger;
        mod orders;
        mod plan;
        mod setup;
        mod tally;
        mod tap;
        mod workload;

        fn main() -> std::process::ExitCode {
            cli::main()
        }
    } else {
        fn main() -> std::process::ExitCode {
            eprintln!("error: chaos needs 64-bit Linux with glibc, whose file functions it replaces");
            2.into()
        }
    }
}
