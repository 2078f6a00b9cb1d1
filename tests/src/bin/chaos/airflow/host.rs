//! The child: an engine that runs the DAG for each id that it reads, and prints how that ended.

use std::io;
use std::path::Path;

use musher::{Engine, Timestamp};
use musher_flows::Workspace;
use musher_flows::dag::{DAG, DagFile, Dags, ReadOptions};

pub fn serve(folder: &Path) -> anyhow::Result<()> {
    let dags = Dags::new(Workspace::new(folder.join("work")));
    let engine = dags.register(Engine::builder().enable_schedules()).open(folder.join("store"))?;
    for id in io::stdin().lines() {
        let id = id?;
        if engine.by_id(&id).info().wait().is_err() {
            let file = DagFile::read(folder.join(super::DAG_FILE), &ReadOptions::default());
            let mut run = file.choose(None)?.manual_run(Timestamp::now(), Timestamp::now());
            run.conf.insert("folder".into(), folder.join(&id).to_string_lossy().into());
            engine.start(DAG, &id, run).wait()?;
        }
        match engine.by_id(&id).result().wait() {
            Ok(_) => println!("{}", super::SUCCESS),
            Err(error) => println!("{}", error.to_string().replace('\n', " ")),
        }
    }
    Ok(())
}
