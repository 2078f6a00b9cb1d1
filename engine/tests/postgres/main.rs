//! Groups of engines on a real PostgreSQL server, which `.ci/postgres` starts.

#![cfg(feature = "postgres")]

mod calls;
mod cluster;
mod connecting;
mod failover;
mod libpq;
mod migrating;
mod moving;
mod opening;
mod outages;
mod queues;
mod relay;
mod repeats;
mod servers;
mod services;
mod slots;
mod support;
mod tls;
