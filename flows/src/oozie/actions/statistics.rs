//! What Hadoop's clients print of the jobs that they ran. Oozie has this from their libraries.

use std::collections::BTreeMap;

use crate::oozie::{ActionOutput, Properties};

pub(crate) const TASK_COUNTERS: &str = "org.apache.hadoop.mapreduce.TaskCounter";
/// The key in `wf:actionData` of the ids of an action's jobs.
pub(crate) const JOB_IDS: &str = "hadoopJobs";
/// Each line of Pig's summary, and Oozie's name for its number.
const PIG_TOTALS: [(&str, &str); 5] = [
    ("Total records written", "RECORD_WRITTEN"),
    ("Total bytes written", "BYTES_WRITTEN"),
    ("Spillable Memory Manager spill count", "SMM_SPILL_COUNT"),
    ("Total bags proactively spilled", "PROACTIVE_SPILL_COUNT_OBJECTS"),
    ("Total records proactively spilled", "PROACTIVE_SPILL_COUNT_RECORDS"),
];

/// Adds what the log of a client that succeeded tells.
pub(super) fn add(output: &mut ActionOutput, kind: &str, log: &str) {
    let jobs = job_ids(log);
    if kind == "pig" {
        output.statistics = pig(log, &jobs);
    } else if output.counters.is_empty() && matches!(kind, "map-reduce" | "sqoop") {
        output.counters = counters(log);
    }
    if !jobs.is_empty() {
        output.data.insert(JOB_IDS.into(), jobs.join(","));
    }
}

/// In the order in which they are first named.
fn job_ids(log: &str) -> Vec<String> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let words = log.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let ids = words.filter_map(|word| {
        let id = word.strip_prefix("job_").or(word.strip_prefix("application_"))?;
        let (cluster, job) = id.trim_start_matches("local").split_once('_')?;
        (is_number(cluster) && is_number(job)).then(|| format!("job_{id}"))
    });
    ids.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn pig(log: &str, jobs: &[String]) -> Properties {
    let total = |(label, name): (&str, &'static str)| {
        let line = log.lines().rev().find_map(|line| line.trim().strip_prefix(label))?;
        Some((name, line.trim_start_matches([' ', ':']).to_owned()))
    };
    let known = [
        ("ACTION_TYPE", "PIG".into()),
        ("RETURN_CODE", "0".into()),
        ("NUMBER_JOBS", jobs.len().to_string()),
        ("JOB_GRAPH", jobs.join(",")),
    ];
    let all = known.into_iter().chain(PIG_TOTALS.into_iter().filter_map(total));
    all.map(|(name, value)| (name.into(), value)).collect()
}

/// The last job's. A group's name follows one tab, and each `name=count` two.
fn counters(log: &str) -> BTreeMap<String, BTreeMap<String, i64>> {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    let listing = log.rsplit_once(" Counters: ").map_or("", |(_, rest)| rest);
    let mut group = "";
    for line in listing.lines().skip(1).map_while(|line| line.strip_prefix('\t')) {
        let Some(counter) = line.strip_prefix('\t') else {
            group = line.trim();
            continue;
        };
        let Some((name, count)) = counter.rsplit_once('=') else { continue };
        let Ok(count) = count.trim().parse() else { continue };
        let (group, name) = match group {
            "Map-Reduce Framework" => (TASK_COUNTERS, name.to_uppercase().replace(' ', "_")),
            _ => (group, name.into()),
        };
        groups.entry(group.to_owned()).or_default().insert(name, count);
    }
    groups
}
