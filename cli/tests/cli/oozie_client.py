"""Drives the REST API with pyoozie. `coordinators.rs` lays out the application."""

import collections.abc
import importlib
import sys
import time
from datetime import datetime
from pathlib import Path

import requests

# pyoozie is older than Python 3.10, which removed this name.
collections.Iterable = collections.abc.Iterable
pyoozie = importlib.import_module("pyoozie")

URL, TOKEN = sys.argv[1:]
APP = "hdfs://nn/apps/app"


def client(token):
    session = requests.Session()
    session.auth = ("ann", token)
    return pyoozie.OozieClient(URL, user="ann", session=session)


def becomes(job_id, status):
    deadline = time.monotonic() + 60
    while str((job := oozie.job_action_info(job_id)).status) != status:
        assert time.monotonic() < deadline, job
        time.sleep(0.1)
    return job


def is_refused(request):
    try:
        request()
    except pyoozie.OozieException:
        return True
    return False


def arrive(hour):
    Path("data/in", hour).mkdir(parents=True)
    Path("data/in", hour, "READY").touch()


oozie, reader = client(TOKEN), client(f"read-{TOKEN}")
assert reader.admin_status() == {"systemMode": "NORMAL"}
assert is_refused(client("wrong").admin_status)
assert is_refused(lambda: reader.jobs_submit_workflow(APP))
assert requests.get(f"{URL}/api/runs", auth=("ann", TOKEN), timeout=9).status_code == 401
assert requests.get(f"{URL}/oozie/callback?id=a@b&status=OK", timeout=9).status_code == 200

Path("broken").touch()
job = oozie.jobs_submit_workflow(APP, {"hour": "9"})
becomes(job.id, "PREP")
assert oozie.job_workflow_start(job.id)
job = becomes(job.id, "KILLED")
assert (job.appName, job.user, job.conf["hour"]) == ("note", "ann", "9")
assert (str(job.action("a").status), job.action("a").transition) == ("ERROR", "k")
Path("broken").unlink()
rerun = requests.put(f"{URL}/oozie/v2/job/{job.id}?action=rerun", auth=("", TOKEN), timeout=9)
assert (rerun.status_code, becomes(job.id, "SUCCEEDED").run) == (200, 1)

arrive("00")
hourly = oozie.jobs_submit_coordinator(APP, {"nameNode": "hdfs://nn"}).coordJobId
while len(oozie.job_coordinator_info(hourly).actions) < 3:
    time.sleep(0.1)
first = becomes(f"{hourly}@1", "SUCCEEDED")
assert first.nominalTime == datetime.fromisoformat("2021-03-07")
assert (first.workflow().conf["hour"], first.workflow().parentId) == ("0", first.id)
while not (waiting := becomes(f"{hourly}@2", "WAITING")).missingDependencies:
    time.sleep(0.1)
assert waiting.missingDependencies == "hdfs://nn/in/01/READY"
assert len(reader.job_coordinator_all_active_actions(hourly)) == 2

assert oozie.job_coordinator_suspend(hourly)
becomes(hourly, "SUSPENDED")
arrive("01")
becomes(f"{hourly}@2", "SUSPENDED")
assert oozie.job_coordinator_resume(hourly)
becomes(f"{hourly}@2", "SUCCEEDED")
assert oozie.job_coordinator_rerun(f"{hourly}@1")
assert becomes(f"{hourly}@1", "SUCCEEDED").workflow().run == 1
assert reader.jobs_last_coordinator("hourly").coordJobId == hourly
assert oozie.job_coordinator_kill(hourly)
becomes(f"{hourly}@3", "KILLED")
becomes(hourly, "KILLED")

assert [job.conf["hour"] for job in reader.jobs_all_workflows(name="note")] == ["0", "1", "9"]
assert reader.jobs_all_running_workflows() == reader.jobs_all_workflows(user="bob") == []
assert Path("calls").read_text().split() == ["9", "9", "0", "1", "0"]
print("all is as in Oozie")
