"""What the DAGs of this folder share. Everything is noted in the working folder."""

import asyncio
import os
from pathlib import Path

from airflow.sdk import BaseHook, BaseOperator, Connection, Variable
from airflow.secrets import BaseSecretsBackend
from airflow.triggers.base import BaseTrigger, TaskSkippedEvent, TriggerEvent


def note(line):
    with open("notes", "a") as notes:
        notes.write(f"{line}\n")


def noting(word):
    def callback(context):
        ti = context["ti"]
        note(f"{word} {ti.task_id} {context.get('reason') or context.get('exception')}")

    return callback


def mail(to, subject, html, **_):
    note(f"mail {to} {'SIGKILL' in html}")


class Backend(BaseSecretsBackend):
    def get_connection(self, conn_id, team_name=None):
        if conn_id == "vaulted":
            return Connection(conn_id=conn_id, conn_type="http", password="dlon" + "-7Qx")
        return None

    def get_variable(self, key, team_name=None):
        return None


class Scripted(BaseTrigger):
    def __init__(self, script, secret=""):
        super().__init__()
        self.script, self.secret = script, secret

    def serialize(self):
        return "parts.Scripted", {"script": self.script, "secret": self.secret}

    async def run(self):
        note(f"trigger {self.script} {os.getpid()}")
        print("the trigger has", BaseHook.get_connection("vaulted").password)
        if self.script == "raise":
            raise OSError("no route")
        if self.script == "skip":
            yield TaskSkippedEvent()
        while self.script == "wait" and not Path("release").exists():
            await asyncio.sleep(0.05)
        yield TriggerEvent([self.secret, Variable.get("kept", None)])

    async def on_kill(self):
        note("trigger on_kill")


class Deferring(BaseOperator):
    def __init__(self, script, timeout=None, **arguments):
        super().__init__(**arguments)
        self.script, self.timeout = script, timeout

    def execute(self, context):
        trigger = Scripted(self.script, "grut" + "-4Zp")
        self.defer(trigger=trigger, method_name="resume", kwargs={"n": 1}, timeout=self.timeout)

    def resume(self, context, event, n):
        assert (event, n) == (["grut" + "-4Zp", "wemb" + "-2Kd"], 1)
        return "resumed"
